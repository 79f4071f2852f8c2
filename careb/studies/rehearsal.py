"""Runs on rules that show, before anything is spent, which metrics a study will have."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from careb.core.agent import Agent, source_table
from careb.core.errors import CarebError, InputError, unknown
from careb.engine.estimate import Counter
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.metrics import Metric
from careb.runs.asking.polls import take_polls
from careb.runs.asking.question import Poll
from careb.runs.jobs import recorded_job
from careb.runs.lookup import normalized
from careb.runs.run import Run, catalogue_of, code_of, run
from careb.scenario.answerers import map_agents, on_rules
from careb.scenario.definition import Scenario
from careb.scenario.schedule import shortened
from careb.studies.metrics import evaluate

_SHORT_ROUNDS = 2


class Rehearsal:
    """`arms` holds one scenario for each arm, the baseline first."""

    def __init__(self, arms: Sequence[Scenario]) -> None:
        self._arms = arms

    @property
    def metrics(self) -> dict[str, Metric]:
        """Those of a short run of the baseline."""
        return _metrics(self._short)

    def has(self, metric: str) -> bool:
        """Some metrics appear in one arm only, or late."""
        if metric in self.metrics:
            return True
        for rounds in (_SHORT_ROUNDS, None):
            for arm in self._arms:
                if metric in _metrics(_rehearsed(arm, rounds)):
                    return True
        return False

    def try_function(self, name: str, function: Callable[..., Any]) -> None:
        try:
            evaluate(name, function, self._short)
        except InputError:  # It may read a round that the short run lacks.
            evaluate(name, function, _rehearsed(self._arms[0], None))

    def try_poll(self, poll: Poll) -> None:
        """Refuse an agent who is in no arm, and a rule that fails."""
        known = [agent.name for arm in self._arms for agent in arm.agents]
        if not set(map(normalized, poll.agents or ())) <= set(map(normalized, known)):  # It may join later.
            known += [name for arm in self._arms for name in _rehearsed(arm, None).agents]
        for name in poll.agents or ():
            if normalized(name) not in map(normalized, known):
                raise unknown(f"agent in the metric {poll.question.name}:", name, known)
        if poll.question.rule is not None:
            try:
                _ask(poll, self._short)
            except CarebError:  # It may read what comes only later.
                _ask(poll, _rehearsed(self._arms[0], None))

    @cached_property
    def _short(self) -> Run:
        return _rehearsed(self._arms[0], _SHORT_ROUNDS)


def _ask(poll: Poll, result: Run) -> None:
    tables = catalogue_of(result).tables
    early = poll.replace(before=None, after=None if poll.after is None else min(poll.after, result.rounds))
    take_polls({"": early}, recorded_job(tables, code_of(result)), tables.file, Session(Limits()), Counter())


def _metrics(result: Run) -> dict[str, Metric]:
    return catalogue_of(result).measures(everything=True)


def _rehearsed(scenario: Scenario, rounds: int | None) -> Run:
    # What a fork forces or hides may never happen on rules.
    plain = scenario.replace(interventions=()) if scenario.interventions else scenario
    ruled = shortened(on_rules(plain), rounds or scenario.rounds)
    if any(map(source_table, ruled.agents)):  # The plan has checked their table, for all the arms together.
        ruled = map_agents(ruled, Agent.replace)
    try:
        return run(ruled, progress=False)
    except CarebError as error:
        if isinstance(error, InputError) or error.partial is None or not error.partial.rounds:
            error.partial = None  # A rehearsal is no part of the study.
            raise
        partial: Run = error.partial  # The study itself will meet and report the failure.
        return partial
