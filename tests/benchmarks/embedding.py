"""Embedding against bare onnxruntime on the same texts, and what a second analysis embeds.

Run: python -m tests.benchmarks.embedding LOG [TEXTS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

import careb
from careb.analysis.text.corpus import Corpus
from careb.coding.embedding import Embedder, Encoder
from careb.logs.reading import read_log
from tests.text.platforms import forum


def bare(tokenizer, session, texts, size):
    """CPU seconds in the network alone, on texts already tokenised, sorted and padded."""
    tokens, seconds = sorted((encoding.ids for encoding in tokenizer.encode_batch(texts)), key=len), 0
    for start in range(0, len(tokens), size):
        batch = tokens[start : start + size]
        ids = np.array([[*row, *[0] * (len(batch[-1]) - len(row))] for row in batch], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": (ids > 0).astype(np.int64), "token_type_ids": 0 * ids}
        began = time.process_time()
        session.run(None, inputs)
        seconds += time.process_time() - began
    return seconds


def main(log, count=1000):
    texts = Corpus(read_log(log).platform).items["text"].drop_duplicates()
    texts = texts[texts != ""].sample(int(count), random_state=1).tolist()
    embed = Embedder(progress=False)
    embed(["This loads the model."])
    began = time.process_time()
    embed(texts)
    ours = len(texts) / (time.process_time() - began)
    best = len(texts) / min(bare(*embed._encode._loaded, texts, size) for size in (4, 32))
    print(f"Texts per CPU second: {ours:.1f}, against {best:.1f} for bare onnxruntime: {ours / best:.0%}")

    folder, embedded = forum(Path(os.environ["CAREB_CACHE"], "forum")), []
    for _ in range(2):
        with patch.object(Encoder, "__call__", autospec=True, side_effect=Encoder.__call__) as spy:
            careb.analyze(folder, text=True, nulls=0, progress=False).summary()
        embedded.append(sum(len(call.args[1]) for call in spy.call_args_list))
    print(f"Texts embedded by a first and a second analysis: {embedded}")
    return ours < 0.8 * best or embedded[1] > 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CAREB_CACHE"] = cache
        sys.exit(main(*sys.argv[1:]))
