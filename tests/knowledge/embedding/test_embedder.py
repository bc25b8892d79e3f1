import subprocess
import sys

import pytest

from knowledge.embedding.embedder import DEFAULT_MODEL, Embedder
from knowledge.errors import KnowledgeError


def test_cached_model_makes_no_request(monkeypatch):
    first = Embedder().embed_texts(["parking"])
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: pytest.fail("download"))
    assert (Embedder().embed_texts(["parking", "a neighbour changes nothing"])[0] == first[0]).all()


def test_downloads_model_with_oversized_etag_timeout(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "1500000000")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    # huggingface_hub reads its variables on import, so this needs a new interpreter.
    script = (
        "import knowledge.knowledge_base, knowledge.embedding.model_files as files;"
        f"print(files.fetch_model_file({DEFAULT_MODEL!r}, 'config.json'))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.startswith(str(tmp_path))


def test_converted_checkpoint_matches_published_onnx_export():
    text = ["Visiting hours are 10:00 to 20:00 every day."]
    converted = Embedder("sentence-transformers/all-MiniLM-L6-v2").embed_texts(text)[0]
    assert converted @ Embedder().embed_texts(text)[0] > 0.97


def test_missing_model_error_names_the_setting(tmp_path):
    with pytest.raises(KnowledgeError, match=r"tokenizer\.json.*embedding_model"):
        Embedder(str(tmp_path)).embed_texts(["x"])
