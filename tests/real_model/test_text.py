import os

import numpy as np
import pytest

import careb
from careb.coding.embedding import Embedder, Encoder
from tests.text.platforms import platform, words

pytestmark = pytest.mark.real_model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where the hub's client keeps all-MiniLM-L6-v2."""
    monkeypatch.setenv("CAREB_CACHE", str(tmp_path / "cache"))
    try:
        return Encoder().files[1].parent
    except careb.CarebError as error:
        (pytest.fail if os.environ.get("CAREB_TEST_REQUIRE_ALL") else pytest.skip)(str(error))


def test_embeddings_match_the_published_example(folder):
    # The quick start of sentence-transformers prints these three similarities for this model.
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    vectors = Embedder()(texts)
    assert (vectors @ vectors.T)[np.triu_indices(3, 1)] == pytest.approx([0.6660, 0.1046, 0.1411], abs=2e-4)
    assert (Embedder(folder)(texts) == vectors).all() and len(list(os.scandir("cache"))) == 1, "one model, one cache"


def test_a_vector_depends_on_its_own_first_256_tokens_only(folder):
    encode, long = Encoder(folder), "word " * 200
    texts = ["hello", "你好，世界", "🦞", "\x00", long + "cat", long + "tax", long * 2 + "cat", long * 2 + "tax"]
    vectors = encode(texts)
    assert vectors.shape == (8, 384) and np.isfinite(vectors).all()
    assert vectors[0] == pytest.approx(encode(["hello"])[0], abs=1e-5)
    assert np.abs(vectors[4] - vectors[5]).max() > 1e-3 > np.abs(vectors[6] - vectors[7]).max()


def test_a_real_server_judges_and_its_journal_answers_the_second_time(tmp_path, real_server):
    comments = [{"agent": "b", "text": "You are a fool."}, {"agent": "c", "text": "Lovely, thank you!"}]
    made = platform([{"text": "I planted roses today."}], comments)
    for name in ("posts", "comments"):
        getattr(made, name).to_csv(f"{name}.csv", index=False)
    model = careb.Model("openai:smollm", base_url=f"{real_server}/v1")  # Ollama speaks OpenAI's protocol too.
    options = {"text": True, "nulls": 0, "embedder": words, "model": model}
    result = careb.analyze(tmp_path, concurrency=1, timeout=600, **options)
    labels = result.summary()["emotion"]["labels"]
    assert (labels["labels"], labels["failed"]) == ("model-labelled", 0) and labels["calls"] >= 3
    assert result.table("labels")["conflict"].isin([True, False]).all()
    assert careb.analyze(tmp_path, max_calls=0, **options).summary() == result.summary()
