"""Finds one decision of a stored run, and prepares it again with each ingredient left out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from careb.core.answer_types import order_sets
from careb.core.errors import InputError, explain
from careb.core.model import Model
from careb.core.module import Module
from careb.core.schema import AnswerError, Schema, schema_of
from careb.engine.job import Job
from careb.engine.journal import ModelQuestion
from careb.engine.replay import OnRound
from careb.engine.thinker import without_a_model
from careb.engine.turn import Asked, Turn
from careb.llm.prompt import PromptContent
from careb.runs.asking.ingredients import (
    IDENTITY,
    MEMORY,
    CopiedMind,
    Effect,
    Ingredient,
    Traces,
    apply_and_note,
    named_in,
    reported,
)
from careb.runs.asking.rewinding import rewind
from careb.store.format import Address, CallRow, StepRow, dump, rounded
from careb.store.reader import RunFile


@dataclass
class Decision:
    """A model's decision is held as questions yet to be put, and any other as its answers. None leaves out nothing."""

    schema: Schema
    who: str
    answer_type: type[BaseModel]
    questions: dict[Ingredient | None, ModelQuestion] = field(default_factory=dict)
    answers: dict[Ingredient | None, BaseModel] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What could not be left out."""
    judged: bool = False


def find_decision(job: Job, file: RunFile, step: StepRow, on_round: OnRound) -> Decision | None:
    """None if nobody was asked for that step, as when a node of the graph gave its answer."""
    finder = _Finder(step)
    try:
        rewind(job, file, step.round, on_round, finder, finder)
    except _Found:
        return finder.decision
    return None


class _Found(BaseException):
    """Nothing after the decision needs to be executed. It is no Exception, so that nothing takes it for a failure."""


class _Finder:
    def __init__(self, step: StepRow) -> None:
        self.address, self.output = Address(*step[:4]), step.output
        self.decision: Decision | None = None
        self._effects: dict[str, Effect] = {}
        self._reports: Collection[str] | None = None
        """As the world's latest question lists them. They hold for its facts in a module's step too."""

    def step(self, row: StepRow, calls: Sequence[CallRow]) -> None:
        pass

    def batch(self) -> None:
        if self.decision is not None:
            raise _Found

    def apply(self, turn: Turn, module: Module, output: BaseModel) -> None:
        if turn.mind.name != self.address.agent:
            module.apply(turn.mind, output)
            return
        if turn.thinker.scenario.wiring is None:  # Only a rewired graph keeps each module's voice apart by itself.
            turn.member.leanings.begin(module.name)
        self._effects[module.name] = apply_and_note(module, output, turn.member, turn.mind)

    def asked(self, turn: Turn, asked: Asked) -> None:
        if turn.ask is not None and not turn.ask.judged and turn.mind.name == self.address.agent:
            self._reports = turn.ask.reports
        if asked.address == self.address:
            self.decision = _Trial(turn, asked, self._effects, self._reports).decision(self.output)


class _Trial:
    """Works on copies, while the world and the mind stand as they did for the decision."""

    def __init__(self, turn: Turn, asked: Asked, effects: dict[str, Effect], reports: Collection[str] | None) -> None:
        self.turn, self.asked, self.ask, self.effects = turn, asked, asked.ask, effects
        self.thinker, self.name = turn.thinker, turn.mind.name
        self.on = {name: one for name, one in turn.thinker.modules.items() if name not in turn.member.off}
        self.witnessed = [*self._copy().past, *turn.member.attention.held()]
        self.reports, self.everyone = reports, turn.member.shared.names | turn.member.shared.departed

    def decision(self, recorded: str) -> Decision:
        who, ask = self.asked.who, self.ask
        try:
            schema = schema_of(ask.answer, ask.options)
        except AnswerError:  # Rules may answer with a type that no model could be held to.
            schema = {}
        found = Decision(schema, who.name if isinstance(who, Model) else who, ask.answer, judged=ask.judged)
        if ask.judged:
            return found
        if isinstance(who, Model):
            found.questions = {one: self._question(who, one) for one in (None, *self._ingredients())}
            found.notes += self._of_prompt(found.questions)
        else:
            self._try_without_a_model(found, who, recorded)
        direct = [*(ask.sees if ask.reports is None else ()), *(self.turn.mind.facts if self.reports is None else ())]
        if direct:
            found.notes.append(
                f"The world also showed {self.name} some things directly: {', '.join(map(str, direct))}. "
                "Where those tell of others' acts without naming them, that could not be left out."
            )
        return found

    def _ingredients(self) -> list[Ingredient]:
        actors = [memory.event.actor for memory in self.witnessed if memory.event.actor is not None]
        shown = [reported(self.ask.sees, self.ask.reports), reported(self.turn.mind.facts, self.reports)]
        others = dict.fromkeys([*actors, *named_in(shown, self.everyone)])
        others.pop(self.name, None)
        modules = [Ingredient("module", name) for name in self.on]
        return [*modules, *(Ingredient("agent", other) for other in others), MEMORY, IDENTITY]

    def _copy(self, left_out: Ingredient | None = None) -> CopiedMind:
        mind = CopiedMind(self.turn.member, self.turn.mind)
        match left_out:
            case ("module", name):
                effect, keeps_ties = self.effects.get(name), any(m.keeps_ties for n, m in self.on.items() if n != name)
                is_current = effect is not None and effect.leanings is self.turn.member.leanings
                mind.lose_module(name, effect, is_current, keeps_ties)
            case ("agent", other):
                mind.keeps = lambda memory: memory.event.actor != other
                mind.facts = self._traces(other).removed_from(mind.facts, self.reports)
            case ("memory", _):
                mind.keeps = lambda memory: memory.round == mind.round
            case ("identity", _):
                mind.lose_identity()
        return mind

    def _sees(self, left_out: Ingredient | None) -> Mapping[str, Any]:
        if left_out is None or left_out.kind != "agent":
            return self.ask.sees
        return self._traces(left_out.name).removed_from(self.ask.sees, self.ask.reports)

    def _traces(self, other: str) -> Traces:
        quotes = [memory.event.quote for memory in self.witnessed if memory.event.actor == other]
        return Traces(other, self.everyone, quotes)

    def _question(self, model: Model, left_out: Ingredient | None) -> ModelQuestion:
        mind = self._copy(left_out)
        module = left_out.name if left_out and left_out.kind == "module" else ""
        inputs = {name: output for name, output in self.asked.inputs.items() if name != module}
        # The history is cut afterwards, so that no other event takes the room of one that is left out.
        keeps, mind.keeps = mind.keeps, lambda memory: True
        whole: PromptContent = self.thinker.content(mind.member, mind, self.ask, inputs, module)
        brief = replace(whole, history=list(filter(keeps, whole.history)), sees=self._sees(left_out))
        return self.thinker.question(mind.member, mind, self.ask, self.asked.address._replace(step="why"), model, brief)

    def _of_prompt(self, questions: dict[Ingredient | None, ModelQuestion]) -> list[str]:
        carriers, plain = self.turn.thinker.carriers, questions[None].request.messages
        unseen = [name for name in self.on if questions[Ingredient("module", name)].request.messages == plain]
        through = {name: carriers[name] for name in unseen if carriers.get(name) in self.asked.inputs}
        return [
            f"{name.capitalize()} reaches this step only through {carrier}. To follow it, ask why of that step."
            for name, carrier in through.items()
        ]

    def _try_without_a_model(self, found: Decision, who: str, recorded: str) -> None:
        answer = partial(without_a_model, who=who)
        whole = self._copy()
        found.answers[None] = answer(self.ask, whole)
        for ingredient in self._ingredients():
            try:
                found.answers[ingredient] = answer(
                    replace(self.ask, sees=self._sees(ingredient)), self._copy(ingredient)
                )
            except Exception as error:
                found.notes.append(f"The rule cannot answer without {ingredient.name}: it raises {explain(error)}.")
        for again in (found.answers[None], answer(self.ask, self._copy())):
            order_sets(again)
            if rounded(dump(again)) != rounded(recorded):
                raise InputError(
                    f"Asked again for {self.asked.address}, its rule or policy gives another answer, so no cause can "
                    "be measured. Have it keep no state of its own, and draw chance only from mind.rng."
                )
        if who != "random" and not whole.looked_at_events:
            found.notes.append(
                f"The rule never looked at the events that {self.name} witnessed. Whatever it knew of others or of "
                "earlier rounds came from its modules, or straight from the world, where it could not be left out."
            )
