"""Conformance checks for users' own worlds and modules. Each raises AssertionError, saying what is wrong."""

import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from careb.core.agent import Agent
from careb.core.ask import Ask
from careb.core.errors import CarebError, explain
from careb.core.mind import Mind
from careb.core.module import Module
from careb.engine.job import Job, pack
from careb.engine.rehearsal import play
from careb.llm.scripted import ScriptedModel
from careb.runs.run import Run, catalogue_of, run
from careb.scenario.answerers import on_rules
from careb.scenario.definition import Scenario
from careb.scenario.files import load_scenario
from careb.scenario.schedule import shortened
from careb.store.format import Address
from careb.worlds.base import World

_ROUNDS = 4
_RANDOM_SEEDS = 5
_IN_ANOTHER_PROCESS = """
import sys, cloudpickle, careb
scenario = cloudpickle.load(sys.stdin.buffer).stages[1]
print("\\n" + careb.run(scenario, progress=False).digest)
"""


def check_world(world: World | Scenario) -> None:
    """Check that a world gives one result for a seed, takes any valid answer, keeps to its options, and replays.

    It also checks that no prompt shows a group while kinship is off.

    Args:
        world: The world, which then gets six agents in two groups; or a scenario, if it needs particular agents.

    Raises:
        AssertionError: With the cause and the fix.
    """
    agents = [Agent(name, group=f"Group{i % 2}") for i, name in enumerate(("An", "Bo", "Chen", "Dara", "Eli", "Fay"))]
    scenario = _short(world if isinstance(world, Scenario) else Scenario("check", world=world, agents=agents))
    digest = _check_any(scenario)

    with _expecting("Every answer of a rule should be among the question's options"):
        _run(scenario.replace(agents=[agent.replace(policy=agent.policy or _as_script) for agent in scenario.agents]))
    model = ScriptedModel()
    _run(scenario.replace(kinship=False, judge=model), model=model)
    personas = " ".join(str(agent.persona) for agent in scenario.agents)
    for group in {agent.group for agent in scenario.agents if agent.group and agent.group not in personas}:
        if any(re.search(rf"\b{re.escape(group)}\b", prompt) for prompt in model.prompts):
            raise AssertionError(f"A prompt shows the group {group!r} with kinship off. Test society.kinship first.")
    _check_elsewhere(scenario, digest)


def check_module(module: Module, scenario: Scenario | None = None) -> None:
    """Check that a module leaves no trace when it is off, and that a model's output works as its rule's does.

    Args:
        module: The module.
        scenario: Where to try it, as the last of the modules in their usual wiring. It is `hamlet` unless given.

    Raises:
        AssertionError: With the cause and the fix.
    """
    host = _short(scenario or load_scenario("hamlet")).replace(wiring=None)
    absent = host.replace(modules=[other for other in host.modules if other.name != module.name])
    before = _run(absent).digest
    present = absent.replace(modules=[*absent.modules, module])
    with _expecting("It should run on rules"):
        ruled = _run(present)
    if _run(present.without(module.name)).digest != before:
        raise AssertionError(
            f"A run with {module.name} off differs from a run without it, so something of it leaks. "
            "Keep its state in mind.state, and change neither agents, traits nor globals."
        )
    _check_any(present)

    # The same outputs, now arriving as if from a model, should have the same effect.
    by_model = absent.replace(modules=[*absent.modules, module.replace(model=ScriptedModel())])
    outputs = {Address(*step[:4]): step.output for step in catalogue_of(ruled).tables.rows("steps")}
    digest = ""
    with _expecting("Its rule's outputs should work when a model gives them"):
        for rows in play({1: by_model}, 1, lambda asked: asked.answer.model_validate_json(outputs[asked.address])):
            digest = rows.digest(digest)
    if digest != ruled.digest:
        raise AssertionError(f"The rule of {module.name} has an effect besides its output. Move that into `apply`.")
    _check_elsewhere(present, digest)


def _check_any(scenario: Scenario) -> str:
    """Returns the digest on rules."""
    with _expecting("It should run on rules"):
        digest = _run(scenario).digest
    if _run(scenario).digest != digest:
        raise AssertionError(
            "Two runs with one seed differ. Draw only from society.rng(...) or mind.rng, and keep no state in a "
            "class or a global."
        )
    with _expecting("Any answer that fits the answer's type should be usable"):
        for seed in range(_RANDOM_SEEDS):
            _run(scenario, seed=seed, model="random")
    with _expecting("A run with a model should replay from its journal"):
        serial = _run(scenario.replace(judge=ScriptedModel()), model=ScriptedModel(), concurrency=1)
        serial.replay(progress=False)
    slow = ScriptedModel(_dawdle)
    if _run(scenario.replace(judge=slow), model=slow, concurrency=16).digest != serial.digest:
        raise AssertionError("The result depends on which call finishes first. Share no state between agents' steps.")
    return digest


def _check_elsewhere(scenario: Scenario, digest: str) -> None:
    """Under other hash seeds, which change the order of sets."""
    job, children = pack(Job({1: scenario}, 1)), []
    for hash_seed in ("1", "2"):
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        children.append(subprocess.Popen([sys.executable, "-c", _IN_ANOTHER_PROCESS], env=environment, **pipes))
    printed = [child.communicate(job) for child in children]
    if any(child.returncode for child in children):
        raise AssertionError(
            f"It should run in a worker process, but:\n{printed[0][1].decode(errors='replace')[-500:]}"
        )
    if {out.split()[-1].decode() for out, _ in printed} != {digest}:
        raise AssertionError("The result differs from one process to the next. Sort any set before looping over it.")


def _dawdle(prompt: str, answer: object) -> None:
    """Calls go side by side only if they take time."""
    time.sleep(random.uniform(0.002, 0.004))


def _as_script(ask: Ask, mind: Mind) -> Any:
    """A policy's answers are held to the options, as a model's are. A rule's are not, for speed."""
    return ask.rule(mind)


def _short(scenario: Scenario) -> Scenario:
    return shortened(on_rules(scenario), _ROUNDS)


def _run(scenario: Scenario, **options: Any) -> Run:
    return run(scenario, progress=False, **options)


@contextmanager
def _expecting(promise: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{promise}, but: {error if isinstance(error, CarebError) else explain(error)}") from error
