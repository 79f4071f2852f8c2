import pytest

from careb.coding.embedding import Encoder
from tests.text import platforms


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CAREB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def embedded(monkeypatch):
    """Stands in for the embedding model, behind the real cache, and lists the texts that reach it."""
    seen = []
    monkeypatch.setattr(Encoder, "digest", "fake")
    monkeypatch.setattr(Encoder, "__call__", lambda self, texts: seen.extend(texts) or platforms.words(texts))
    return seen


@pytest.fixture
def forum(tmp_path):
    return platforms.forum(tmp_path / "forum")
