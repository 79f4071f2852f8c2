"""Takes minds through a real game, with the people's answers in place of their own."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from scipy.special import softmax

from careb.core.ask import Ask
from careb.core.distribution import Distribution, resolved
from careb.core.errors import CarebError, InputError, reported
from careb.core.formula import SLIP, Floats, Formula, Reader, nearest, shares_of_types, table_of
from careb.core.member import Moment
from careb.core.mind import Mind
from careb.core.seeds import seed_for
from careb.engine.journal import Answers as ModelAnswers
from careb.engine.orchestrator import Orchestrator
from careb.engine.rehearsal import Offline, by_rule_or_chance
from careb.engine.thinker import at_random, typed_answer
from careb.engine.turn import Outside, Turn
from careb.scenario.answerers import acts_with
from careb.scenario.definition import Scenario
from careb.store.format import RoundRows
from careb.validation.answers import Answers, Field, fields_of
from careb.validation.play import Game, Place

Chances = dict[Any, float]
Forecast = dict[str, list[Chances]]
"""By the name of each scored field, the chances of its values. A keyed field has them for each key, in order."""
Evidence = dict[tuple[Any, ...], Floats]
"""For each person and formula, the log chance of their moves so far if they were of each type."""
_STREAMS_PER_SAMPLE = 10_000


@dataclasses.dataclass
class Decision:
    """A person is about to answer. It holds only during the call that is given it, since the mind then moves on."""

    game: Game
    place: Place
    ask: Ask
    mind: Mind
    """It has seen what the person had seen, has done what they did, and has reflected."""
    answer: BaseModel
    """The person's. Nothing that the mind or the ask holds leads to it."""
    _society: Orchestrator
    _turn: Turn
    _evidence: Evidence
    learnt: Evidence = dataclasses.field(default_factory=dict)
    """What this answer makes of that evidence, for later decisions."""

    @property
    def fields(self) -> list[Field]:
        """Those that are scored."""
        return [] if self.place in self.game.uncounted else [field for field in fields_of(self.ask) if field.scale]

    def outcomes(self) -> dict[str, list[Any]]:
        """What the person gave, in the form of a `Forecast`."""
        given = self.answer.model_dump(mode="json")
        return {field.name: _entries(given[field.name], field) for field in self.fields}

    def forecasts(self, samples: int) -> list[Forecast]:
        """What the mind would answer: one exact forecast if it draws nothing itself, or else so many samples."""
        if (who := self._answers_at_once()) is None:
            return [self._forecast(self._answer_of_a_copy(number)) for number in range(samples)]
        found = []
        for number in range(samples):
            moment = self._begin_moment(number)
            found.append(self._forecast(self._answer_without_a_model(who)))
            if moment.rng is None:
                break
        return found

    def formulas(self) -> dict[str, Formula]:
        """By scored field, those that the rule gives."""
        if (who := self._answers_at_once()) is None:
            return {}
        self._begin_moment(0)
        return self._formulas(self._answer_without_a_model(who))

    def _answers_at_once(self) -> str | None:
        """Who answers, unless that is a model or takes a pass through the graph."""
        who = acts_with(self._society.scenario, self.mind.agent)
        return who if isinstance(who, str) and self._society.graph.acts_at_once else None

    def _formulas(self, answer: Any) -> dict[str, Formula]:
        found = {}
        for field in self.fields if type(answer) is dict else ():
            given = answer.get(field.name)
            if type(given) is Formula and field.keys == (None if given.keys is None else tuple(given.keys)):
                found[field.name] = given
            elif Formula in map(type, given.values() if type(given) is dict else [given]):
                keys = "no keys" if field.keys is None else f"keys={list(field.keys)}"
                raise InputError(f"In {self.ask.phase}, {field.name} needs one Formula with {keys}.")
        return found

    def _over_types(self, field: str, formula: Formula) -> list[Chances]:
        """Nobody knows a real person's own settings, so each type counts as much as their earlier moves suggest."""
        table = table_of(formula, Reader(type(formula.owner), vars(formula.owner)))
        key = (self.mind.name, self.ask.phase, field, formula.chance.__code__, len(table))
        before = self._evidence[key] if key in self._evidence else np.log(shares_of_types(len(table)))
        places = nearest(formula.values, self.outcomes()[field], formula.chance)
        self.learnt[key] = before + np.log(table[:, range(len(places)), places] + SLIP).sum(axis=1)
        rows = np.einsum("t,trv->rv", softmax(before), table).tolist()
        return [dict(zip(formula.values, row, strict=True)) for row in rows]

    def _begin_moment(self, sample: int) -> Moment:
        """The moment of answering, with a random stream that is this sample's own."""
        member, phase = self._turn.member, self.ask.phase
        moment = self._turn.begin_moment(phase, self.ask)
        member.taken[phase] -= 1
        moment.occurrence += sample * _STREAMS_PER_SAMPLE
        return moment

    def _answer_without_a_model(self, who: str) -> Any:
        if who == "random":
            return at_random(self.ask, self.mind)
        policy = self.mind.agent.policy
        answer = policy(self.ask, self.mind) if policy else None
        return self.ask.rule(self.mind) if answer is None else answer

    def _answer_of_a_copy(self, sample: int) -> BaseModel:
        """A pass through the graph may change the mind, which must go on as the person did."""
        turn, member = self._turn, self._turn.member
        unchanging = [member.shared, member.agent, member.moment, *member.attention.memories, *member.attention.held()]
        member, mind = deepcopy((member, self.mind), {id(one): one for one in unchanging})
        first = sample * _STREAMS_PER_SAMPLE
        taken: Any = defaultdict(lambda: first, {step: times + first for step, times in member.taken.items()})
        member.taken = taken
        trial = Turn(
            turn.thinker, Outside({}, models_play=turn.outside.models_play), member, mind, turn.batch, self.ask
        )
        self._society.take_pass(trial)
        answer: BaseModel = trial.answer
        return answer

    def _forecast(self, answer: Any) -> Forecast:
        formulas = self._formulas(answer)
        any_value = resolved(answer, _any_value)
        plain = typed_answer(any_value, self.ask, f"The rule for {self.ask.phase}").model_dump(mode="json")
        stated = answer if type(answer) is dict else {}
        return {name: self._over_types(name, formula) for name, formula in formulas.items()} | {
            field.name: [
                _chances(given) if type(given) is Distribution else {value: 1.0}
                for value, given in zip(
                    _entries(plain[field.name], field), _entries(stated.get(field.name), field), strict=True
                )
            ]
            for field in self.fields
            if field.name not in formulas
        }


def _any_value(given: Distribution | Formula) -> Any:
    if isinstance(given, Distribution):
        return next(iter(given.chances))
    return given.values[0] if given.keys is None else dict.fromkeys(given.keys, given.values[0])


def _entries(value: Any, field: Field) -> list[Any]:
    return [value] if field.keys is None else [(value or {}).get(key, 0) for key in field.keys]


def _chances(distribution: Distribution) -> Chances:
    if set(map(type, distribution.chances)) <= {int, float, str, bool}:
        return distribution.chances
    plain = to_jsonable_python(list(distribution.chances), fallback=lambda number: number.item())
    return dict(zip(plain, distribution.chances.values(), strict=True))


def seed_of(game: Game, seed: int = 1) -> int:
    """Each game has its own, so that the same drawn personalities do not play them all."""
    return seed_for(seed, "game", game.name) % 2**31 if game.seed is None else game.seed


class Playthrough:
    """One game, round by round. `on_decision` is called for each decision of a batch before any of them is made.

    `scenario` replaces the design's own, as with other settings of its rules, and `models` answers for its models.
    """

    def __init__(
        self,
        game: Game,
        on_decision: Callable[[Decision], None] = lambda decision: None,
        scenario: Scenario | None = None,
        seed: int = 1,
        models: ModelAnswers | None = None,
        answers: Answers | None = None,
    ) -> None:
        scenario = scenario or game.design.scenario
        self.game, self._on_decision = game, on_decision
        self.answers = answers or _settled_answers(game, scenario, seed)
        self.played: list[tuple[int, int, str, str, BaseModel]] = []
        """Each answer so far, after its round, batch, agent and step."""
        self._evidence: Evidence = {}
        self.society = Orchestrator({1: scenario}, seed_of(game, seed), models or Offline(by_rule_or_chance), None)
        self.society.before_batch = self._before_batch

    def rounds(self) -> Iterator[RoundRows]:
        try:
            yield from self.society.rounds()
        except CarebError:
            raise
        except Exception as error:
            raise reported(error) from error
        self.answers.finish()

    def _before_batch(self, turns: Sequence[Turn]) -> None:
        decisions = []
        for turn in turns:
            if turn.ask is not None and not turn.ask.judged:
                place, answer = self.answers.take(turn.ask, turn.mind.round)
                decision = Decision(self.game, place, turn.ask, turn.mind, answer, self.society, turn, self._evidence)
                decisions.append((turn, decision))
        for _, decision in decisions:
            self._on_decision(decision)
        for turn, decision in decisions:
            turn.played = decision.answer
            self._evidence |= decision.learnt
            self.played.append((turn.mind.round, turn.batch, turn.mind.name, decision.ask.phase, decision.answer))


def _settled_answers(game: Game, scenario: Scenario, seed: int) -> Answers:
    """Where players have roles, a first pass shows which agent stands for which."""
    agents = [agent.name for agent in scenario.agents]
    if not (answers := Answers(game, agents)).unsettled:
        return answers
    for _ in Playthrough(game, scenario=scenario, seed=seed, answers=answers).rounds():
        if not answers.unsettled:
            break
    return Answers(game, agents, answers.names)


def play_through(
    game: Game, on_decision: Callable[[Decision], None], scenario: Scenario | None = None, seed: int = 1
) -> None:
    """Show `on_decision` each decision of a game that has moves. Nothing is stored, and rules stand in for models."""
    for _ in Playthrough(game, on_decision, scenario, seed).rounds():
        pass
