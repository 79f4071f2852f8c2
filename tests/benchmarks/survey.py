"""Loads a generated survey of 100,000 respondents and 60 columns: python tests/benchmarks/survey.py

Each case has a process of its own, and reports that process's peak memory and its CPU time against pandas.read_csv's.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

ROWS, QUESTIONS, FACTS = 100_000, 57, 20
WORDS = dict(enumerate(["strongly disagree", "disagree", "neither", "agree", "strongly agree"], 1))


def generate(folder):
    import pyreadstat

    rng = np.random.default_rng(1)
    answers = {f"q{number}": rng.integers(1, 6, ROWS) for number in range(QUESTIONS)}
    people = {"id": np.arange(1, ROWS + 1), "age": rng.integers(18, 90, ROWS), "weight": rng.lognormal(0, 0.5, ROWS)}
    table = pd.DataFrame(people | answers)
    table.to_csv(folder / "survey.csv", index=False)
    pyreadstat.write_sav(table, folder / "survey.sav", variable_value_labels=dict.fromkeys(answers, WORDS))


def measure(path, draw):
    import careb

    load_survey, questions = careb.load_survey, [f"q{number}" for number in range(FACTS - 1)]
    start = time.process_time()
    labels = dict.fromkeys(questions, WORDS) if path.suffix == ".csv" else None
    agents = load_survey(path, facts=["age", *questions], labels=labels, weight="weight", id="id", draw=draw or None)
    careb.load_scenario("deliberative-poll").replace(agents=agents)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    start = time.process_time()
    pd.read_csv(path.with_suffix(".csv"))
    ratio = seconds / (time.process_time() - start)
    print(f"{path.name}, {len(agents):,} agents: {peak:.0f} MB, {seconds:.1f} s, {ratio:.0f} times pandas")


if __name__ == "__main__":
    match sys.argv[1:]:
        case [folder]:
            generate(Path(folder))
        case [path, draw]:
            measure(Path(path), int(draw))
        case _:
            with tempfile.TemporaryDirectory() as folder:
                cases = [[f"{folder}/survey.{kind}", draw] for kind in ("csv", "sav") for draw in ("200", "0")]
                for arguments in [[folder], *cases]:
                    subprocess.run([sys.executable, __file__, *arguments], check=True)
