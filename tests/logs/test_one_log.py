"""One log in every layout and order of columns gives the same interactions or a refusal, and never other ones."""

import random
import tempfile
from itertools import pairwise, permutations
from operator import itemgetter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from careb import InputError
from careb.logs.reading import read_log
from tests.logs.writers import WRITERS, Message, replies

SHARED_FOLDER = [HealthCheck.function_scoped_fixture]
NAMES = {"numbers": str, "long numbers": lambda n: str(1_500 + 37 * n), "words": "user_{}".format}
TIMES = {
    "epoch": lambda draw: draw.randrange(1_600_000_000, 1_700_000_000),
    "elapsed": lambda draw: draw.randrange(5_000_000),
    "steps": lambda draw: draw.randrange(12),
    "years": lambda draw: draw.randrange(1990, 2020),
}
WEIGHTS = {
    "stars": lambda draw: draw.randint(1, 5),
    "signed": lambda draw: draw.randint(-10, 10),
    "counts": lambda draw: int(draw.paretovariate(1)),
    "shares": lambda draw: round(draw.random(), 2),
}


def seconds(time):
    return int(time.timestamp())


def forum_of(draw, name):
    forum = [Message(1, name(1), 1_700_000_000)]
    forum.append(Message(2, name(2), 1_700_000_001, forum[0]))
    for number in range(3, draw.randint(4, 25)):
        parent = draw.choice([None, *forum])
        forum.append(Message(number, name(draw.randint(1, 6)), forum[-1].time + draw.randint(1, 9_999), parent))
    return forum


@given(st.integers(), st.sampled_from(sorted(NAMES)))
@settings(max_examples=4, suppress_health_check=SHARED_FOLDER)
def test_every_layout(seed, names):
    forum = forum_of(random.Random(seed), NAMES[names])
    for write in WRITERS:
        rows = read_log(write(Path(tempfile.mkdtemp(dir=".")), forum)).interactions
        found = list(zip(rows["time"].map(seconds), rows["source"], rows["target"], strict=True))
        assert found == replies(forum), write.__name__


def edges_of(draw, names, times, weights):
    """Most agents both send and receive. Of a list in which none does, no values could show the agents."""
    agents = [NAMES[names](number) for number in range(1, draw.choice([4, 9, 30]))]
    pairs = [*pairwise(agents), *(draw.sample(agents, 2) for _ in range(draw.randint(3, 60)))]
    edges = [{"source": a, "target": b, "time": TIMES[times](draw), "weight": WEIGHTS[weights](draw)} for a, b in pairs]
    return sorted(edges, key=itemgetter(draw.choice(["time", "source", "weight"])))


def orders():
    """Two things are convention: the source comes before the target, and a lone number before both is the time."""
    for more in ([], ["time"], ["weight"], ["time", "weight"]):
        for order in permutations(["source", "target", *more]):
            if order.index("source") < order.index("target") and order != ("weight", "source", "target"):
                yield order


def read_back(edges, order, times, separator=" ", **options):
    """Whether it was read, having checked what was."""
    Path("edges.txt").write_text("".join(separator.join(str(edge[name]) for name in order) + "\n" for edge in edges))
    try:
        log = read_log("edges.txt", **options)
    except InputError as refusal:
        assert "--column source=" in str(refusal)
        return False
    rows = log.interactions
    assert log.timed == ("time" in order), order
    if log.timed:
        rows = rows.assign(time=rows["time"].dt.year if times == "years" else rows["time"].map(seconds))
    expected = pd.DataFrame(edges)[list(order)].to_numpy().tolist()
    assert sorted(rows[list(order)].to_numpy().tolist()) == sorted(expected), order
    return True


@given(st.integers(), *(st.sampled_from(sorted(kinds)) for kinds in (NAMES, TIMES, WEIGHTS)), st.sampled_from(" ,\t;"))
@settings(max_examples=8, suppress_health_check=SHARED_FOLDER)
@pytest.mark.slow
def test_every_order_of_columns(seed, names, times, weights, separator):
    edges = edges_of(random.Random(seed), names, times, weights)
    for order in orders():
        if not read_back(edges, order, times, separator):
            positions = {name: at + 1 for at, name in enumerate(order)}
            assert read_back(edges, order, times, separator, columns=positions)


@pytest.mark.parametrize("times", ["epoch", "elapsed", "years"])
@pytest.mark.parametrize("order", ["i j t", "t i j", "i j w t", "i j t w", "t i j w"])
def test_the_usual_orders_are_not_refused(order, times):
    names = [{"i": "source", "j": "target", "t": "time", "w": "weight"}[letter] for letter in order.split()]
    assert read_back(edges_of(random.Random(1), "long numbers", times, "stars"), names, times)
