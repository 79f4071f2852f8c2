"""Analyses a generated flat log of the MASS paper's size, and one a tenth of it: python tests/benchmarks/large_log.py

Times are CPU seconds, each size in a process of its own, so that the ratios hold on a busy machine.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

ROWS, AGENTS = 2_100_000, 40_000


def generate(folder, rows, agents):
    """Ten days of posts and comments in the paper's proportion. Activity is heavy-tailed; texts are 30 words."""
    rng = np.random.default_rng(1)
    posts = rows * 137 // 1000
    activity = rng.lognormal(0, 1.5, agents)
    authors = np.char.add("agent_", rng.choice(agents, rows, p=activity / activity.sum()).astype(str))
    words = np.array(["".join(rng.choice(list("etaoinshrdlu"), rng.integers(2, 9))) for _ in range(2_000)])
    texts = np.array([" ".join(rng.choice(words, 30)) for _ in range(5_000)], dtype=object)
    post = np.sort(rng.integers(posts, size=rows - posts))
    posted = np.sort(rng.uniform(0, 10 * 86_400, posts))
    place = pd.Series(post).groupby(post).cumcount().to_numpy()
    seconds = np.r_[posted, posted[post] + 60 * (place + 1)]
    times = np.char.add((np.datetime64("2026-01-30") + (seconds * 1e3).astype("timedelta64[ms]")).astype(str), "Z")
    table = pd.DataFrame(
        {
            "id": np.char.add("id", np.arange(rows).astype(str)),
            "agent_name": authors,
            "created_at": times,
            "content": texts[rng.integers(len(texts), size=rows)],
            "score": rng.poisson(2, rows) - 1,
        }
    )
    titles = np.char.add("Title ", rng.integers(posts, size=posts).astype(str))
    table[:posts].assign(title=titles, submolt=rng.choice(words, posts)).to_csv(folder / "posts.csv", index=False)
    parents = np.where((place > 0) & (rng.random(len(post)) < 0.3), table["id"][posts - 1 : -1], "")
    comments = table[posts:].assign(post_id=table["id"].to_numpy()[post], parent_id=parents)
    comments.to_csv(folder / "comments.csv", index=False)


def measure(folder):
    from careb import analyze  # Before the clock starts, as pandas is.

    start = time.process_time()
    analysis = analyze(folder, bin="6h", nulls=0)
    summary = analysis.summary()
    analysis.table("bins")
    analysed = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    del analysis
    start = time.process_time()
    rows = sum(len(pd.read_csv(file)) for file in folder.glob("*.csv"))
    read = time.process_time() - start
    return {"rows": rows, "pairs": summary["pairs"], "read_csv": read, "analyze": analysed, "peak_gb": peak}


def main():
    results = []
    for share in (10, 1):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, __file__, "generate", folder, str(share)], check=True)
            found = json.loads(subprocess.check_output([sys.executable, __file__, "measure", folder]))
        results.append(found)
        print(
            "{rows:,} rows, {pairs:,} pairs: read_csv {read_csv:.1f} s, analyze {analyze:.1f} s,".format(**found),
            f"ratio {found['analyze'] / found['read_csv']:.1f}, peak {found['peak_gb']:.2f} GB",
            flush=True,
        )
    small, large = results
    growth = large["analyze"] / small["analyze"]
    print(f"Ten times the rows take {growth:.1f} times as long.")
    sys.exit(large["analyze"] > 10 * large["read_csv"] or large["peak_gb"] > 4 or growth > 15)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["generate", folder, share]:
            generate(Path(folder), ROWS // int(share), AGENTS // int(share))
        case ["measure", folder]:
            print(json.dumps(measure(Path(folder))))
        case _:
            main()
