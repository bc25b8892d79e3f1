import pytest

from knowledge.search.structure import split_code_blocks


@pytest.mark.parametrize(
    "code",
    [
        "pool = Pool(size=4)  # Four connections are enough for most hosts.\npool.open()",
        ">>> row['name']\n'Ada'\n>>> row.is_valid\nTrue",
        "npm install ledger\nledger init --force",
        "with Pool() as pool:\n    pool.open()\n\nprint(pool)",
        '{\n  "size": 4\n}',
    ],
)
def test_separates_code_from_prose(code):
    assert split_code_blocks(f"For example:\n{code}\nThat is all it takes.") == [
        (False, "For example:"),
        (True, code),
        (False, "That is all it takes."),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Tenants may keep one small pet if the landlord agrees to it in\nwriting and in advance",
        "Bring these:\n- a passport\n- two photos\nhttps://example.com/forms",
        "Name | Fee\nsmall | 4",
        "访客须在前台登记",
    ],
)
def test_finds_no_code_in_prose(text):
    assert split_code_blocks(text) == [(False, text)]
