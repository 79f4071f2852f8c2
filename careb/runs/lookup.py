"""Finds the agent, the round and the step of a stored run that a user has named."""

import unicodedata

from careb.core.errors import InputError, unknown
from careb.metrics.tables import Tables
from careb.store.format import StepRow, step_name


def normalized(name: str) -> str:
    """A name in the form in which names are compared, since an accent may be typed as one character or as two."""
    return unicodedata.normalize("NFC", str(name))


def agent_named(tables: Tables, agent: str) -> str:
    """The agent's name as the run spells it."""
    names = {normalized(name): name for name in tables.names}
    if normalized(agent) not in names:
        raise unknown("agent", agent, tables.names)
    return agent if agent in tables.groups else names[normalized(agent)]


def check_round(tables: Tables, number: int, first: int = 1) -> None:
    if not tables.rounds:
        raise InputError("No round of this run is finished. Continue it with the command that started it.")
    if isinstance(number, str):
        raise InputError(f"The round is the text {number!r:.40}. Give a number from {first} to {tables.rounds}.")
    if isinstance(number, bool) or number not in range(first, tables.rounds + 1):
        raise InputError(f"This run has no round {number}. Choose a round from {first} to {tables.rounds}.")


def rounds_of(tables: Tables, agent: str, number: int | None = None) -> range:
    """The rounds in which the agent was there, or just the one that is named."""
    check_round(tables, 1 if number is None else number)
    joined, left = tables.turnover.joined.get(agent), tables.turnover.left.get(agent)
    there = range(max(1, joined.round) if joined else 1, (left.round if left else tables.rounds) + 1)
    if not there:
        raise InputError(f"{agent} left before the first round. Choose another agent.")
    if number is not None and number not in there:
        raise InputError(f"{agent} was not there in round {number}. Choose one from {there[0]} to {there[-1]}.")
    return there if number is None else range(int(number), int(number) + 1)


def step_labels(steps: list[str]) -> list[str]:
    """A unique label for each of an agent's steps in one round: NAME, or NAME#N where there are several."""
    names = [step_name(step) for step in steps]
    return [name if names.count(name) == 1 else f"{name}#{names[: i + 1].count(name)}" for i, name in enumerate(names)]


def steps_named(tables: Tables, agent: str, number: int, step: str | None) -> list[tuple[str, StepRow]]:
    """The agent's steps of that name, or else its actions, each with its label, the latest first."""
    rounds_of(tables, agent, number)
    rows = tables.rows("steps", "round = ? AND agent = ?", (int(number), agent))
    taken = [row for row in rows if row.output != "null"]
    names = [step_name(row.step) for row in taken]
    labels = step_labels(names)
    found = []
    for name, label, row in zip(names, labels, taken, strict=True):
        given = tables.file.parse(row.input)
        is_action = name not in tables.meta.modules and "before" not in given and "reflecting" not in given
        if step in (name, label if label != name else f"{name}#1") or (step is None and is_action):
            found.append((label, row))
    if found:
        return found[::-1]
    if step is None:
        fix = f"Name one of its steps: {', '.join(dict.fromkeys(names))}." if names else "Choose another round."
        raise InputError(f"{agent} took no action in round {number}. {fix}")
    if idle := [row for row in rows if row.step == step]:
        cause = "was switched off" if idle[0].mode == "off" else "had nothing to think about"
        raise InputError(f"{agent}'s {step} {cause} in round {number}. Choose another step or round.")
    raise unknown(f"step of {agent} in round {number}:", step, dict.fromkeys([*names, *labels]))
