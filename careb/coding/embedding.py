"""Texts as vectors. Each distinct text is embedded once, and kept in a cache on disk."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from careb.core.errors import CarebError, InputError, Paused, missing_extra
from careb.metrics.metric import Array
from careb.runs.progress import Progress

MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
"""Where sentence-transformers cuts texts for this model."""
_FILES = ("onnx/model.onnx", "tokenizer.json")
_TOKENS_IN_A_BATCH = 1024
CHUNK = 256
"""The most texts that an interruption can lose."""
EmbedderChoice = str | os.PathLike[str] | Callable[[list[str]], Any] | None


class Encoder:
    """An ONNX model from the hub or a folder. It gives the mean of a text's token vectors, and loads when needed."""

    def __init__(self, folder: Path | None = None) -> None:
        self.name = folder.resolve().name if folder else MODEL
        self._given = _in_folder(folder) if folder else None

    @cached_property
    def files(self) -> list[Path]:
        """The network and the tokenizer."""
        os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
            raise missing_extra("text", "Embedding texts")
        return self._given or [_download(name) for name in _FILES]

    @cached_property
    def digest(self) -> str:
        """By content, so that vectors are shared between copies of a model and never between models."""
        digest = hashlib.sha256(str(MAX_TOKENS).encode())
        for path in self.files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:16]

    def __call__(self, texts: Sequence[str]) -> Array:
        tokenizer, session = self._loaded
        tokens = [encoding.ids for encoding in tokenizer.encode_batch(list(texts))]
        vectors: dict[int, Array] = {}
        for batch in _batches([len(ids) for ids in tokens]):
            ids = np.zeros((len(batch), len(tokens[batch[0]])), dtype=np.int64)
            mask = np.zeros_like(ids)
            for row, text in enumerate(batch):
                ids[row, : len(tokens[text])], mask[row, : len(tokens[text])] = tokens[text], 1
            given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            try:
                hidden = session.run(None, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})[0]
                means = np.einsum("btd,bt->bd", hidden, (mask / mask.sum(axis=1, keepdims=True)).astype(np.float32))
            except Exception as error:  # onnxruntime's errors share no other base.
                raise self._unusable(error) from None
            vectors.update(zip(batch, means, strict=True))
        return np.array([vectors[text] for text in range(len(texts))])

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        network, vocabulary = self.files
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        with suppress(KeyError, ValueError):  # onnxruntime itself ignores the usual limit on threads.
            options.intra_op_num_threads = max(0, int(os.environ["OMP_NUM_THREADS"]))
        # Set in the description, since the methods that set these differ between versions of tokenizers.
        cut = {"max_length": MAX_TOKENS, "strategy": "LongestFirst", "direction": "Right", "stride": 0}
        try:
            described = json.loads(vocabulary.read_bytes()) | {"padding": None, "truncation": cut}
            tokenizer: Any = Tokenizer.from_str(json.dumps(described))
            tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # A step since 1.0.
            return tokenizer, onnxruntime.InferenceSession(str(network), options, ["CPUExecutionProvider"])
        except Exception as error:
            raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> InputError:
        return InputError(
            f"The embedding model in {self.files[1].parent} cannot be used ({str(error)[:200]}). "
            "Download it again; it must be a sentence-embedding model in ONNX form that gives a vector for each token."
        )


def _batches(lengths: list[int]) -> Iterator[list[int]]:
    """Longest first and alike in length, so that little is padding."""
    order, start = sorted(range(len(lengths)), key=lambda text: -lengths[text]), 0
    while start < len(order):
        size = _TOKENS_IN_A_BATCH // max(1, lengths[order[start]])
        yield order[start : start + size]
        start += size


def _in_folder(folder: Path) -> list[Path]:
    networks = [path for path in (folder / _FILES[0], folder / "model.onnx") if os.path.isfile(path)]  # noqa: PTH113
    if not networks or not (folder / _FILES[1]).is_file():
        raise InputError(
            f"{folder} holds no embedding model. Give a folder with tokenizer.json, and model.onnx or onnx/model.onnx."
        )
    return [networks[0], folder / _FILES[1]]


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    with suppress(OSError, ValueError):  # Once it is here, the hub is not asked again.
        return Path(hf_hub_download(MODEL, name, local_files_only=True))
    try:
        return Path(hf_hub_download(MODEL, name))
    except Exception as error:  # The hub passes on the errors of whichever HTTP client it uses.
        raise CarebError(
            f"Cannot download {MODEL} from the Hugging Face hub ({type(error).__name__}). Check the connection and "
            f"try again; or copy its {' and '.join(_FILES)} (90 MB) into a folder, and give --embedder FOLDER."
        ) from error


class Embedder:
    """Gives unit vectors. A user's function has no identity to file its vectors under, so they stay in memory."""

    def __init__(self, choice: EmbedderChoice = None, progress: bool = True) -> None:
        if not (choice is None or callable(choice) or isinstance(choice, str | os.PathLike)):
            raise InputError(f"The embedder is {choice!r:.60}. Give a folder, or a function from texts to vectors.")
        self._encode = choice if callable(choice) else Encoder(None if choice is None else Path(choice).expanduser())
        self._progress = progress
        self._known: dict[str, Array] = {}

    def describe(self) -> dict[str, str | None] | None:
        """None if it was never needed."""
        if not self._known:
            return None
        if isinstance(self._encode, Encoder):
            return {"name": self._encode.name, "digest": self._encode.digest}
        return {"name": getattr(self._encode, "__name__", type(self._encode).__name__), "digest": None}

    def __call__(self, texts: Iterable[str]) -> Array:
        self.prepare(texts := list(texts))
        return np.array([self._known[text] for text in texts])

    def prepare(self, texts: Iterable[str]) -> None:
        if wanted := [text for text in dict.fromkeys(texts) if text not in self._known]:
            with _cache(self._encode.digest if isinstance(self._encode, Encoder) else None) as cache:
                for text in wanted:
                    if row := cache.execute("SELECT vector FROM vectors WHERE text = ?", [_key(text)]).fetchone():
                        self._known[text] = np.frombuffer(row[0], "<f4")
                self._embed(sorted((text for text in wanted if text not in self._known), key=len), cache)

    def _embed(self, texts: list[str], cache: sqlite3.Connection) -> None:
        with Progress("Embedding", len(texts), "text", self._progress and bool(texts)) as bar:
            for start in range(0, len(texts), CHUNK):
                chunk = texts[start : start + CHUNK]
                try:
                    vectors = _unit(self._encode(chunk), len(chunk))
                except KeyboardInterrupt:
                    raise Paused(f"Interrupted, with {start:,} of {len(texts):,} texts embedded.") from None
                with cache:
                    rows = zip(map(_key, chunk), map(np.ndarray.tobytes, vectors), strict=True)
                    cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
                self._known.update(zip(chunk, vectors, strict=True))
                bar.update(start + len(chunk))


@contextmanager
def _cache(model: str | None) -> Iterator[sqlite3.Connection]:
    """It holds digests of texts, never the texts."""
    home = os.environ.get("CAREB_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "careb")
    path = Path(home, f"embeddings-{model}.sqlite").expanduser()
    advice = "Delete it if it is damaged, or name another folder in CAREB_CACHE."
    try:
        if model:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the cache {path}: {error.strerror}. {advice}") from None
    try:
        with closing(sqlite3.connect(path if model else ":memory:", timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (text BLOB PRIMARY KEY, vector BLOB NOT NULL)")
            yield cache
    except sqlite3.Error as error:
        raise InputError(f"Cannot use the cache {path}: {error}. {advice}") from None


def _key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:16]


def _unit(found: Any, texts: int) -> Array:
    try:
        vectors = np.asarray(found, dtype="<f4")
    except (TypeError, ValueError):
        vectors = np.empty(0)
    if vectors.ndim != 2 or len(vectors) != texts or not vectors.size or not np.isfinite(vectors).all():
        raise InputError("The embedder must return one vector of finite numbers for each text, all of one length.")
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12), dtype="<f4")
