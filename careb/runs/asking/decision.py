"""Finds one decision of a stored run, and prepares it again with each ingredient left out."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from careb.core.agent import Agent
from careb.core.answer_types import order_sets
from careb.core.ask import Ask
from careb.core.errors import InputError, explain
from careb.core.event import SOMEONE, Event, Memory
from careb.core.member import Leanings, Member
from careb.core.mind import Mind, ScratchMind
from careb.core.model import Model
from careb.core.module import Module
from careb.core.schema import AnswerError, Schema, schema_of
from careb.engine.job import Job
from careb.engine.journal import ModelQuestion
from careb.engine.replay import OnRound
from careb.engine.thinker import JointAsk, without_a_model
from careb.engine.turn import Asked, Turn
from careb.runs.asking.inquiry import rewind
from careb.store.format import Address, CallRow, StepRow, dump, rounded
from careb.store.reader import RunFile

_SHORTEST_QUOTE = 12
"""A shorter one, such as "yes", may stand in some text by chance."""


class Ingredient(NamedTuple):
    """One thing that may have moved a decision."""

    kind: Literal["module", "agent", "memory", "identity"]
    name: str


_MEMORY = Ingredient("memory", "earlier rounds")
_IDENTITY = Ingredient("identity", "persona and family")


@dataclass
class _ModuleEffect:
    """What a module's latest output set. Each entry holds the value before and after."""

    leanings: Leanings
    """The mind's at that time. Reflection clears them and the desires, and with them that part of the effect."""
    desires: dict[str, tuple[float | None, float]]
    ties: dict[str, tuple[int, int]]


@dataclass
class Decision:
    """One decision, by the ingredient that is left out, or None for the whole.

    A model's has `questions` that are yet to be asked, and any other has its `answers`.
    """

    schema: Schema
    who: str
    answer_type: type[BaseModel]
    questions: dict[Ingredient | None, ModelQuestion] = field(default_factory=dict)
    answers: dict[Ingredient | None, BaseModel] = field(default_factory=dict)
    entries: dict[Ingredient, set[str]] = field(default_factory=dict)
    """By agent, the labels of the entries that a module makes only because it saw that agent. They are not scored."""
    notes: list[str] = field(default_factory=list)
    """What could not be left out."""
    judged: bool = False
    part: str = ""
    """The module whose part of each reply is the decision, where one call answers several."""


def find_decision(job: Job, file: RunFile, step: StepRow, on_round: OnRound) -> Decision | None:
    """Replay up to a step. The result is None if nobody was asked for it, as when a graph's node gave its answer."""
    finder = _DecisionFinder(step)
    try:
        rewind(job, file, step.round, on_round, finder, finder)
    except _Found:
        return finder.decision
    return None


class _Found(BaseException):
    """Stops the replay at the decision. It is no Exception, so that nothing takes it for a failure."""


class _DecisionFinder:
    """Watches a replay, notes what each module does to the agent, and stops at the decision."""

    def __init__(self, step: StepRow) -> None:
        self.address, self.output = Address(*step[:4]), step.output
        self.decision: Decision | None = None
        self._effects: dict[str, _ModuleEffect] = {}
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
        self._effects[module.name] = _apply_module(module, output, turn.member, turn.mind)

    def asked(self, turn: Turn, asked: Asked) -> None:
        if turn.ask is not None and not turn.ask.judged and turn.mind.name == self.address.agent:
            self._reports = turn.ask.reports
        if asked.address == self.address:
            self.decision = _Ablation(turn, asked, self._effects, self._reports).decision(self.output)


class _Ablation:
    """Leaves each ingredient out of a copy of the mind, while the world stands as it did for the decision."""

    def __init__(
        self, turn: Turn, asked: Asked, effects: dict[str, _ModuleEffect], reports: Collection[str] | None
    ) -> None:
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
            found.notes += self._notes_on_modules(found.questions)
            if self.asked.joint:
                found.part = ask.phase
                found.notes.append(
                    "One call answered this step with other modules. Each sample asks for them all again, apart from "
                    "one that is left out, and only this step's part is scored."
                )
        else:
            self._answer_without_a_model(found, who, recorded)
        found.entries = self._own_entries(found)
        if found.entries:
            found.notes.append(
                f"This step has an entry for each agent that {self.name} saw, and would have none for one who is left "
                "out. So an agent counts as a cause only if it moves the rest of the answer."
            )
        direct = [*(ask.sees if ask.reports is None else ()), *(self.turn.mind.facts if self.reports is None else ())]
        if direct:
            found.notes.append(
                f"The world also showed {self.name} some things directly: {', '.join(map(str, direct))}. "
                "Where those tell of others' acts without naming them, that could not be left out."
            )
        return found

    def _own_entries(self, found: Decision) -> dict[Ingredient, set[str]]:
        """A rule's answer shows which entries drop out. A model has to fill them all, so the module's options do."""
        if (module := self.on.get(self.ask.phase)) is None:
            return {}

        def labels(left_out: Ingredient | None) -> set[str]:
            if found.answers:
                return _texts_in(found.answers[left_out].model_dump(mode="json"))
            return {str(one) for some in (module.options(self._copy(left_out)) or {}).values() for one in some}

        whole, entries = labels(None), {}
        for one in found.answers or found.questions:
            if one and one.kind == "agent":
                lost = whole - labels(one)
                entries[one] = {
                    label for label in lost if one.name in (label, _subject(label, self.everyone | {SOMEONE}))
                }
        return {one: own for one, own in entries.items() if own}

    def _ingredients(self) -> list[Ingredient]:
        actors = [actor for memory in self.witnessed if (actor := _author(memory.event))]
        shown = [_reported(self.ask.sees, self.ask.reports), _reported(self.turn.mind.facts, self.reports)]
        others = dict.fromkeys([*actors, *_agents_in(shown, self.everyone)])
        others.pop(self.name, None)
        modules = [Ingredient("module", name) for name in self.on]
        return [*modules, *(Ingredient("agent", other) for other in others), _MEMORY, _IDENTITY]

    def _copy(self, left_out: Ingredient | None = None) -> "CopiedMind":
        mind = CopiedMind(self.turn.member, self.turn.mind)
        match left_out:
            case ("module", name):
                effect, keeps_ties = self.effects.get(name), any(m.keeps_ties for n, m in self.on.items() if n != name)
                is_current = effect is not None and effect.leanings is self.turn.member.leanings
                mind.remove_module(name, effect, is_current, keeps_ties)
            case ("agent", other):
                mind.keeps = lambda memory: _author(memory.event) != other
                mind.facts = self._filter(other).apply(mind.facts, self.reports)
            case ("memory", _):
                mind.keeps = lambda memory: memory.round == mind.round
            case ("identity", _):
                mind.remove_identity()
        return mind

    def _shown_without(self, ask: Ask, left_out: Ingredient | None) -> Ask:
        if left_out is None or left_out.kind != "agent":
            return ask
        return replace(ask, sees=self._filter(left_out.name).apply(ask.sees, ask.reports))

    def _filter(self, other: str) -> "AgentFilter":
        quotes = [memory.event.quote for memory in self.witnessed if _author(memory.event) == other]
        return AgentFilter(other, self.everyone, quotes)

    def _question(self, model: Model, left_out: Ingredient | None) -> ModelQuestion:
        mind = self._copy(left_out)
        module = left_out.name if left_out and left_out.kind == "module" else ""
        inputs = {name: output for name, output in self.asked.inputs.items() if name != module}
        # The history is cut afterwards, so that no other event takes the room of one that is left out.
        keeps, mind.keeps = mind.keeps, lambda memory: True
        ask = self._shown_without(self.ask, left_out)
        if joint := self.asked.joint:
            parts = [part for part in joint.parts if part is self.ask or part.phase != module]
            ask = JointAsk.of([self._shown_without(part, left_out) for part in parts], joint.rule)
        whole = self.thinker.content(mind.member, mind, ask, inputs)
        content = replace(whole, history=list(filter(keeps, whole.history)))
        address = self.asked.address._replace(step="why")
        return self.thinker.question(mind.member, mind, ask, address, model, content)

    def _notes_on_modules(self, questions: dict[Ingredient | None, ModelQuestion]) -> list[str]:
        carriers, plain = self.turn.thinker.carriers, questions[None].request.messages
        unseen = [name for name in self.on if questions[Ingredient("module", name)].request.messages == plain]
        through = {name: carriers[name] for name in unseen if carriers.get(name) in self.asked.inputs}
        return [
            f"{name.capitalize()} reaches this step only through {carrier}. To follow it, ask why of that step."
            for name, carrier in through.items()
        ]

    def _answer_without_a_model(self, found: Decision, who: str, recorded: str) -> None:
        answer, whole = partial(without_a_model, who=who), self._copy()
        found.answers[None] = answer(self.ask, whole)
        for ingredient in self._ingredients():
            try:
                found.answers[ingredient] = answer(self._shown_without(self.ask, ingredient), self._copy(ingredient))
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


def _author(event: Event) -> str | None:
    """Whose act the agent took it for. All unknown hands are left out together, as one."""
    return event.actor or (SOMEONE if event.anonymous else None)


def _apply_module(module: Module, output: Any, member: Member, mind: Mind) -> _ModuleEffect:
    desires, levels, default = dict(mind.desires), dict(member.ties.levels), member.ties.default
    module.apply(mind, output)
    ties = {other: (levels.get(other, default), member.ties.level(other)) for other in levels | member.ties.levels}
    return _ModuleEffect(
        member.leanings,
        {name: (desires.get(name), now) for name, now in mind.desires.items() if desires.get(name) != now},
        {other: (before, after) for other, (before, after) in ties.items() if before != after},
    )


class CopiedMind(ScratchMind):
    """A copy from which things can be left out. It notes whether its events were read."""

    def __init__(self, member: Member, mind: Mind) -> None:
        super().__init__(member, mind)
        self.keeps: Callable[[Memory], bool] = lambda memory: True
        self.looked_at_events = False
        self._kept: list[Event] | None = None

    @property
    def events(self) -> Sequence[Event]:
        self.looked_at_events = True
        if self._kept is None:
            self._kept = [memory.event for memory in self.member.attention.held() if self.keeps(memory)]
        return self._kept

    @property
    def past(self) -> Sequence[Memory]:
        """What it would recall anyway, less what is left out. Nothing else comes to mind in its place."""
        self.looked_at_events = True
        return [memory for memory in super().past if self.keeps(memory)]

    def remove_identity(self) -> None:
        anonymous: Agent = self.agent.model_copy(update={"persona": "", "group": None})
        self.agent = self.member.agent = anonymous
        self.member.ties.kin = {}

    def remove_module(self, name: str, effect: _ModuleEffect | None, is_current: bool, keeps_ties: bool) -> None:
        """Undo what a module set. `keeps_ties` says whether any other module that is on keeps ties."""
        member = self.member
        self.notes.pop(name, None)
        self.outputs = {key: output for key, output in self.outputs.items() if key != name}
        member.state.pop(name, None)
        member.knows_ties = keeps_ties
        member.leanings.begin(name)
        member.leanings.end()
        if effect is None:
            return
        for other, (before, after) in effect.ties.items():
            if member.ties.level(other) == after:
                member.ties.set(other, before)
        for desire, (earlier, now) in effect.desires.items() if is_current else ():
            if self.desires.get(desire) == now:  # Otherwise a later module has set it again.
                del self.desires[desire]
                self.desires |= {} if earlier is None else {desire: earlier}


def _reported(shown: Mapping[str, Any], reports: Collection[str] | None) -> dict[str, Any]:
    """The parts of a question's `sees`, or of an agent's facts, that may tell what others did."""
    return {key: value for key, value in shown.items() if reports is None or key in reports}


@dataclass
class AgentFilter:
    """Removes one agent from plain data: entries under its name, records of it, its deeds and its words."""

    agent: str
    everyone: Collection[str]
    quotes: Collection[str]

    def apply(self, shown: Mapping[str, Any], reports: Collection[str] | None) -> dict[str, Any]:
        parts = _reported(shown, reports)
        kept = {
            key: self._without(value, key in self.everyone) for key, value in parts.items() if self._stays(key, value)
        }
        emptied = {key for key, value in parts.items() if key not in kept or (_is_filled(value) and not kept[key])}
        return {key: kept.get(key, value) for key, value in shown.items() if key not in emptied}

    def _without(self, value: Any, of_another: bool) -> Any:
        """What another agent wrote stays its own, though it names or repeats this one, as its events do."""
        if isinstance(value, Mapping):
            of_another = of_another or bool(_authors(value, self.everyone))
            return {
                key: self._without(item, of_another or key in self.everyone)
                for key, item in value.items()
                if self._stays(key, item, of_another)
            }
        if isinstance(value, list | tuple):
            return [self._without(item, of_another) for item in value if self._stays(None, item, of_another)]
        return value

    def _stays(self, key: Any, value: Any, of_another: bool = False) -> bool:
        if key == self.agent:
            return False
        if isinstance(value, Mapping):
            return self.agent not in _authors(value, self.everyone)
        if not isinstance(value, str):
            return True
        if of_another or key in self.everyone:
            return True
        repeats = any(quote in value for quote in self.quotes if len(quote) >= _SHORTEST_QUOTE)
        return not repeats and _subject(value, self.everyone) != self.agent


def without_entries(value: Any, labels: Collection[str]) -> Any:
    """A JSON answer without the entries under these keys, and without the records in its lists that bear one."""
    if labels and isinstance(value, dict):
        return {key: without_entries(item, labels) for key, item in value.items() if key not in labels}
    if labels and isinstance(value, list):
        kept = [item for item in value if not (isinstance(item, dict) and _authors(item, labels))]
        return [without_entries(item, labels) for item in kept]
    return value


def _texts_in(value: Any) -> set[str]:
    if isinstance(value, dict):
        return _texts_in([*value, *value.values()])
    if isinstance(value, list):
        return {text for item in value for text in _texts_in(item)}
    return {value} if isinstance(value, str) else set()


def _agents_in(value: Any, names: Collection[str]) -> list[str]:
    """The agents under whose name this data has an entry, of whom it holds a record, or with whom a sentence begins."""
    if isinstance(value, Mapping):
        own = [key for key in value if key in names] + _authors(value, names)
        return own + _agents_in(list(value.values()), names)
    if isinstance(value, str):
        return [subject] if (subject := _subject(value, names)) else []
    return [name for item in value for name in _agents_in(item, names)] if isinstance(value, list | tuple) else []


def _authors(record: Mapping[Any, Any], names: Collection[str]) -> list[str]:
    return [item for item in record.values() if isinstance(item, str) and item in names]


def _subject(text: str, names: Collection[str]) -> str | None:
    """The longest name with which it begins, so that "Bo Li left" is not about Bo."""
    return max((name for name in names if text.startswith((f"{name} ", f"{name}:"))), key=len, default=None)


def _is_filled(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple) and len(value) > 0
