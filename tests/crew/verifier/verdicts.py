from crew.verifier.verifier import Verification

VERDICTS = ("supported", "doubtful", "unsupported")


def get_worst_verdict(verification: Verification) -> str:
    verdicts = [sentence.verdict for sentence in verification.sentences]
    return "unsupported" if verification.problems else max(verdicts, key=VERDICTS.index)


def is_supported(verification: Verification) -> bool:
    return get_worst_verdict(verification) == "supported"
