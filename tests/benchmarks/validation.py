"""Validation on rules: the time and memory for a folder of play, and the cost of ten times the games.

python -m tests.benchmarks.validation PEOPLE [whole|scaling]... [--scenario NAME] [--games N]
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import pandas as pd

import careb


def whole(scenario, people, _):
    """The target is 300 seconds on two cores, in 2 GB."""
    started = time.perf_counter()
    found = careb.validate(scenario, people)
    seconds = time.perf_counter() - started
    own, worker = (resource.getrusage(who).ru_maxrss / 1e3 for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(found)
    print(f"{seconds:.0f} s with {found.request['seeds']} seeds; {own:.0f} MB here, and {worker:.0f} MB in a worker")


def copied(people, folder, games, times):
    """Some games that have moves, with their designs, each so many times under new names."""
    tables = {path.stem: pd.read_csv(path, dtype=str) for path in Path(people).glob("*.csv")}
    moved = pd.concat([table["game"] for table in tables.values() if "player" in table]).drop_duplicates()
    kept = {"game": moved.sample(games, random_state=1)}
    kept["design"] = tables["games"].set_index("game")["design"][kept["game"]]
    for name, table in tables.items():
        keys = [key for key in kept if key in table]
        rows = table[table[keys[0]].isin(kept[keys[0]])]
        copies = [rows.assign(**{key: rows[key] + f"-{number}" for key in keys}) for number in range(times)]
        pd.concat(copies).to_csv(Path(folder, f"{name}.csv"), index=False)


def scaling(scenario, people, games):
    """In CPU time, in one process. The first validation only loads the libraries."""
    seconds = []
    for times in (1, 1, 10):
        with tempfile.TemporaryDirectory() as folder:
            copied(people, folder, games, times)
            started = time.process_time()
            careb.validate(scenario, folder, seeds=1, workers=1, progress=False)
            seconds.append(time.process_time() - started)
    print(
        f"{games} games: {seconds[1]:.1f} s; ten times as many: {seconds[2]:.1f} s; ratio {seconds[2] / seconds[1]:.1f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people")
    parser.add_argument("parts", nargs="*", default=["whole", "scaling"])
    parser.add_argument("--scenario", default="public-goods")
    parser.add_argument("--games", type=int, default=10)
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"whole": whole, "scaling": scaling}[part](arguments.scenario, arguments.people, arguments.games)
