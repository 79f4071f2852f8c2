"""Refuses agents from a table whose columns would silently do nothing, or make a condition into a family."""

import re
from collections.abc import Collection
from typing import Any, NoReturn

from careb.core.agent import Agent, source_table
from careb.core.errors import InputError
from careb.core.model import Model
from careb.engine.rehearsal import play_alike
from careb.scenario.comparison import words_in_code
from careb.scenario.definition import Scenario
from careb.scenario.schedule import shortened

_CONDITION = re.compile(
    r"(?:.*[\W_])?(?:control|ctrl|treat(?:ed|ment)?|placebo|experiment(?:al)?|intervention|baseline|condition|arm"
    r"|low|medium|high)s?"
    r"(?:[\W\d_].*)?|(?:group\W*)?(?:[a-z]|[a-z]?\d+)",
    re.IGNORECASE,
)


def refuse_unread_columns(scenarios: Collection[Scenario]) -> None:
    """It is enough that one of the scenarios reads a column, as one arm of a study may."""
    columns: dict[tuple[str, str], list[Scenario]] = {}
    for scenario in scenarios:
        for table in dict.fromkeys(filter(None, map(source_table, scenario.agents))):
            for trait in table.traits:
                columns.setdefault((table.name, trait), []).append(scenario)
    for (name, trait), users in columns.items():
        if not any(_reads(scenario, trait) for scenario in users):
            raise InputError(
                f"{name} has the column {trait!r}, which no prompt, world or module reads. To tell it to a model, head "
                f"it {'persona.' + trait!r} or use load_survey. To keep it for analysis alone, give load_agents "
                f"keep=[{trait!r}]. To leave it out, give ignore=[{trait!r}]."
            )


def refuse_conditions_as_kin(scenario: Scenario) -> None:
    if not scenario.kinship or "kinship" in scenario.model_fields_set:
        return
    for agent in scenario.agents:
        if agent.group and (table := source_table(agent)) and not _is_family_name(agent.group):
            raise InputError(
                f"{table.name} has the group {agent.group!r}, whose members would be told that they are one family. "
                "Set kinship=False in the scenario to keep groups as labels, or kinship=True if they are families."
            )


def _is_family_name(group: str) -> bool:
    """No list could hold every condition, but a name has a capital where its script has any."""
    return not (group.islower() or _CONDITION.fullmatch(group))


class _Trap:
    """Stands in a trait's place, and fails when it is put to any use."""

    def _fail(self, *_: Any) -> NoReturn:
        raise InputError("The trait was read.")

    __bool__ = __eq__ = __repr__ = _fail


def _reads(scenario: Scenario, trait: str) -> bool:
    """Whether the user's code names it, or a first round goes otherwise with a trap in its place."""
    if trait in words_in_code(scenario) or trait == scenario.world.display.role:
        return True

    def trapped(agent: Agent) -> Agent:
        return agent.model_copy(update={"traits": agent.traits | {trait: _Trap()}})

    try:
        # Offline, a model's prompts are written and the rules answer them, so both get to read.
        plain = shortened(scenario, 1).replace(model=Model("openai:marker"), off=(), interventions=())
        other = plain.replace(agents=list(map(trapped, plain.agents)))
    except Exception:
        return True
    return not play_alike({1: other}, {1: plain}, 1)
