from knowledge.embedding.reranker import Reranker, RerankerLoader


def test_scores_answer_above_related_text_and_recognizes_english():
    reranker = Reranker()
    texts = ["The library closes at 18:00.", "The library has many books.", "\ud83d" + "x " * 9999]

    answer, related, unrelated = reranker.score_texts("When does the library close?", texts)

    assert answer > 0 > related > unrelated
    assert reranker.compute_known_word_share(texts[0]) == 1
    assert reranker.compute_known_word_share("Wann schließt die Bücherei?") < 0.5


def test_loader_reports_missing_model_once(tmp_path, caplog):
    loader = RerankerLoader(str(tmp_path))

    assert [loader.load_reranker(), loader.load_reranker()] == [None, None]
    assert caplog.text.count("search.reranker_model") == 1
