"""How well a coder agrees with the annotators of CaSiNo (Chawla et al., NAACL 2021, CC BY 4.0), and how fast it is.

python -m tests.benchmarks.coder negotiations.csv model PROVIDER:NAME [BASE_URL] [--texts 150] [--concurrency 4]
python -m tests.benchmarks.coder negotiations.csv coverage|contrasts [--trials 200]
OMP_NUM_THREADS=1 python -m tests.benchmarks.coder negotiations.csv speed [--texts 50000]
"""

import argparse
import os
import tempfile
import time
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import stats

import careb
from careb.coding.embedding import Embedder
from careb.coding.report import opening
from careb.coding.texts import tidy
from tests.coding.planted import ERRORS, market_study, null_contrasts

# Written for this benchmark before any model was tried. The annotators worked from the corpus's own guidelines.
CODEBOOK = {
    "elicit-pref": "Asks which items the other camper wants or needs most or least.",
    "no-need": "Says that the speaker does not need an item, or has enough of it.",
    "other-need": "Says that someone who is with the speaker, such as a child, a group or a pet, needs an item.",
    "promote-coordination": "Proposes a trade or a compromise, or urges that both work towards a deal.",
    "self-need": "Gives a personal reason why the speaker needs an item.",
    "showing-empathy": "Shows sympathy or understanding for the other camper's situation.",
    "small-talk": "Greets, or chats about something other than dividing the items.",
    "uv-part": "Argues that the other camper does not really need an item, or could do without it.",
    "vouch-fair": "Appeals to fairness, or says that a split is fair or unfair.",
}
CODES = list(CODEBOOK)


def model(data, name, base_url, texts, concurrency):
    sample = data.sample(texts or 150, random_state=1)
    coder = careb.Model(name, base_url=base_url)
    coding = careb.code(sample, CODEBOOK, labels=sample[["text", *CODES]], model=coder, concurrency=concurrency)
    shares = coding.shares().set_index("code")[["raw_share", "kappa", "f1"]].astype(float)
    shares.insert(0, "annotators", sample[CODES].mean())
    print(*opening(coding.summary())[:2], shares.round(2), f"Mean:\n{shares.mean().round(2)}", sep="\n")


def biased(data):
    """By text, the guesses of a coder that misses three in ten of each code, and finds it in one in ten of the rest."""
    truth = data[CODES].groupby(data["text"].map(tidy), sort=False).first().to_numpy()
    return (np.random.default_rng(0).random(truth.shape) < np.where(truth, 0.7, 0.1)) * 1.0


def trials(data, number, guesses=None):
    """For each code, over draws of 400 labels: how often the interval holds the corpus's share, and how wide it is.

    The width is relative to Wilson's interval from the same labels alone, which ignores the conversations.
    """
    rows, truth = [], data[CODES].mean()
    for seed in range(number):
        labels = data.sample(400, random_state=seed)[["text", *CODES]]
        with nullcontext() if guesses is None else planted(guesses):
            found = careb.code(data, CODEBOOK, labels=labels, progress=False).summary()
        for one in found.codes:
            low, high = stats.binomtest(int(labels[one.code].sum()), 400).proportion_ci(method="wilson")
            covered = one.low <= truth[one.code] <= one.high
            rows.append(one | {"covered": covered, "width": one.high - one.low, "alone": high - low})
    means = pd.DataFrame(rows).groupby("code")[["covered", "width", "alone", "kappa", "f1"]].mean().astype(float)
    return means.assign(width=means["width"] / means["alone"]).drop(columns="alone")


@contextmanager
def planted(guesses):
    """These take the classifier's place, since to read a model's journal in every trial would take too long."""
    with patch("careb.coding.coding.classify", return_value=(guesses, guesses)), patch.object(Embedder, "__call__"):
        yield


def coverage(data, number):
    coders = {"The classifier": None, "A planted biased coder": biased(data), "No coder": 0 * biased(data)}
    for name, guesses in coders.items():
        found = trials(data, number, guesses)
        print(name, found.round(3), f"Mean:\n{found.mean().round(3)}", sep="\n")


def contrasts(number):
    with tempfile.TemporaryDirectory() as folder:
        study = market_study(f"{folder}/study")
        for name, errors in ERRORS.items():
            found = list(null_contrasts(study, number, **errors))
            false = np.mean([any(row.verdict != "unclear" for row in rows) for rows in found])
            covered = np.mean([row.low <= 0 <= row.high for rows in found for row in rows])
            print(f"{name}: a false verdict in {false:.1%} of {number} studies; {covered:.1%} of intervals hold 0")


def speed(data, texts):
    """Each text is made distinct, and each side starts with an empty cache."""
    table = data.sample(texts or 50_000, replace=True, random_state=1).reset_index(drop=True)
    table["text"] += [f" ({number})" for number in table.index]
    labels = table.sample(400, random_state=1)[["text", *CODES]]
    work = {
        "embedding": lambda rows: Embedder(progress=False)(map(tidy, rows["text"])),
        "coding": lambda rows: careb.code(rows, CODEBOOK, labels=labels, progress=False).summary(),
    }
    seconds = {}
    for name, rows in (("coding", table.loc[labels.index]), ("embedding", table), ("coding", table)):  # First, imports.
        with tempfile.TemporaryDirectory() as os.environ["CAREB_CACHE"]:
            started = time.process_time()
            work[name](rows)
            seconds[name] = time.process_time() - started
    print(f"{len(table):,} texts, CPU seconds: {seconds}; ratio {seconds['coding'] / seconds['embedding']:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("corpus")
    parser.add_argument("what", choices=["model", "coverage", "contrasts", "speed"])
    parser.add_argument("model", nargs="?")
    parser.add_argument("base_url", nargs="?")
    parser.add_argument("--texts", type=int)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--concurrency", type=int, default=4)
    given = parser.parse_args()
    corpus = pd.read_csv(given.corpus, keep_default_na=False)
    if given.what == "model":
        model(corpus, given.model, given.base_url, given.texts, given.concurrency)
    elif given.what == "coverage":
        coverage(corpus, given.trials)
    elif given.what == "contrasts":
        contrasts(given.trials)
    else:
        speed(corpus, given.texts)
