"""The speed targets, each as a ratio within one run. docs/performance.md has the method and the figures.

python -m tests.benchmarks.speed [rules|calls|latency|town|crowds|rounds|workers|sweep]... [--concordia PYTHON]
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from langgraph.graph import END, START, StateGraph

import careb
from careb import arms
from careb.testing import ScriptedModel
from tests.providers.server import Server

ONE_RUN = "from tests.benchmarks.speed import one_run; one_run({!r}, **{!r})"


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def to_file(scenario, **options):
    """Seconds for a run, traces and journal written to disk; and its calls."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.careb")
        took = seconds(lambda: careb.run(scenario, out=path, progress=False, **options))
        return took, careb.Run(path).table("calls")


def report(what, ratio, target, detail):
    print(f"{what}: {ratio:.2f} (target {target}); {detail}", flush=True)


def rules(arguments):
    class State(TypedDict):
        value: int

    builder, names = StateGraph(State), ["a", "b", "c", "d"]
    for name in names:
        builder.add_node(name, lambda state: {})
    for edge in zip([START, *names], [*names, END], strict=True):
        builder.add_edge(*edge)
    graph, village = builder.compile(), careb.load_scenario("village")
    pairs = [(seconds(lambda: [graph.invoke({"value": 0}) for _ in range(540)]), to_file(village)[0]) for _ in range(7)]
    empty, ours = map(min, zip(*pairs, strict=True))
    report("rules village / 540 empty graphs", ours / empty, "at most 5", f"{ours:.2f} s and {empty:.2f} s")


def calls(arguments):
    village = careb.load_scenario("village", rounds=10)
    command = [arguments.concordia, Path(__file__).with_name("concordia_calls.py")]
    pairs = []
    for _ in range(7):  # In turns, so that a slow spell of the machine hits both.
        took, made = to_file(village, model=ScriptedModel())
        pairs.append((took / len(made), float(subprocess.check_output(command)) if arguments.concordia else 0))
    ours, theirs = map(min, zip(*pairs, strict=True))
    if not arguments.concordia:
        print(f"per call: {1000 * ours:.2f} ms; give --concordia for the ratio")
        return
    report(
        "time per call / Concordia's", ours / theirs, "at most 1.25", f"{1000 * ours:.2f} ms and {1000 * theirs:.2f} ms"
    )


def serve(connection):
    with Server(delay=0.2) as server:
        connection.send(server.url("openai"))
        connection.recv()


def latency(arguments):
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(theirs,), daemon=True)  # Its work must not count as ours.
    server.start()
    options = {"model": "openai:mock", "base_url": ours.recv(), "concurrency": 18}
    to_file(careb.load_scenario("hamlet", rounds=1, sub_rounds=0), **options)  # Imports the client.
    took, made = to_file(careb.load_scenario("village", rounds=5), **options)
    ours.send("stop")
    # Each batch waits for the one before, and within one, so do the steps of an agent.
    chain = made.groupby(["round", "batch", "agent"]).size().groupby(["round", "batch"]).max().sum()
    report("wall time / chain of calls", took / (0.2 * chain), "at most 1.25", f"{took:.1f} s for a chain of {chain}")


def one_run(name, model=False, **settings):
    scenario = careb.load_scenario(name, **settings)
    to_file(careb.load_scenario("hamlet", rounds=1))
    with tempfile.TemporaryDirectory() as folder:
        path, forgetful = Path(folder, "run.careb"), ScriptedModel(lambda prompt, answer: forgetful.prompts.clear())
        took = seconds(lambda: careb.run(scenario, out=path, progress=False, model=forgetful if model else None))
        # Not ru_maxrss, which starts from the parent's peak.
        memory = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
        [(prompt,)] = careb.Run(path)._tables.file.query("SELECT ROUND(AVG(LENGTH(prompt))) FROM calls")
    print(json.dumps({"each": took / len(scenario.agents) / scenario.rounds, "mb": memory, "prompt": prompt}))


def alone(name, **settings):
    """In a process of its own, so that peak memory is its own."""
    return json.loads(subprocess.check_output([sys.executable, "-c", ONE_RUN.format(name, settings)]))


def town(arguments):
    village = alone("village", rounds=10)["each"]
    for size in (180, 1800):
        found = alone("town", size=size, rounds=10)
        detail = f"{1000 * found['each']:.1f} ms and {1000 * village:.1f} ms; {found['mb']:.0f} MB"
        report(f"town of {size} / village, per agent-round", found["each"] / village, "at most 2", detail)


def crowds(arguments):
    for name in ("town", str(Path(__file__).with_name("square.py"))):
        few, many = (alone(name, size=size, rounds=3) for size in (1000, 10_000))
        detail = f"{1000 * many['each']:.1f} ms and {1000 * few['each']:.1f} ms; {many['mb']:.0f} MB"
        what = f"{Path(name).stem} of 10,000 / of 1,000, per agent-round"
        report(what, many["each"] / few["each"], "at most 2, in 3 GB", detail)


def rounds(arguments):
    for model, short in ((False, 30), (True, 10)):
        few, many = (alone("village", model=model, rounds=number) for number in (short, 10 * short))
        detail = f"{few['mb']:.0f} to {many['mb']:.0f} MB; mean prompt {few['prompt']} to {many['prompt']}"
        report(
            f"{10 * short} rounds / {short}, {'model' if model else 'rules'}",
            10 * many["each"] / few["each"],
            "about 10",
            detail,
        )


def workers(arguments):
    def suite(count):
        with tempfile.TemporaryDirectory() as folder:
            command = [
                sys.executable,
                "-m",
                "careb",
                "ablate",
                "skills",
                "--out",
                f"{folder}/study",
                "--workers",
                str(count),
            ]
            return seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    one, two = suite(1), suite(2)
    report("one worker / two", one / two, "at least 1.7", f"{one:.0f} s and {two:.0f} s")


def to_first_call(points):
    """CPU seconds from making a sweep of a shock until its study first calls the model."""
    hamlet, called = careb.load_scenario("hamlet"), []
    model = ScriptedModel(lambda prompt, answer: called.append(time.process_time()))
    started = time.process_time()
    shocks = arms.sweep(lambda left: hamlet.at(2, productivity=left), left=[n / points for n in range(points)])
    with tempfile.TemporaryDirectory() as folder, suppress(careb.Paused):
        study = careb.Study(hamlet, arms=shocks, metrics=["utility"], seeds=1)
        study.run(Path(folder, "study"), model=model, max_calls=1, progress=False)
    return called[0] - started


def sweep(arguments):
    _, few, many = map(to_first_call, (2, 100, 1000))  # The first pays for the imports.
    report("sweep of 1,000 / of 100, to the first call", many / few, "at most 12", f"{many:.1f} s and {few:.1f} s")


if __name__ == "__main__":
    every = {
        benchmark.__name__: benchmark for benchmark in (rules, calls, latency, town, crowds, rounds, workers, sweep)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(every))
    parser.add_argument("--concordia", metavar="PYTHON")
    given = parser.parse_args()
    for chosen in given.names:
        every[chosen](given)
