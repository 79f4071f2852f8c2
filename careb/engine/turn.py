"""Takes the steps of one agent's pass through its graph, and records them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

from careb.cognition import LastRounds
from careb.core.answer_types import order_sets
from careb.core.ask import Ask
from careb.core.errors import CarebError, GraphError, InputError
from careb.core.event import sentence
from careb.core.member import Member, Moment
from careb.core.mind import Mind
from careb.core.model import Model
from careb.core.module import AgentState, Module
from careb.engine.reflection import Answered, Part, joint_ask, module_ask
from careb.engine.session import Watcher
from careb.engine.thinker import JointAsk, Thinker, in_words, within_options, without_a_model
from careb.llm.prompt import event_text
from careb.scenario.answerers import acts_with, thinks_with
from careb.store.format import TOGETHER, Address, CallRow, StepRow, dump, step_name


class NoJudge(InputError):
    """A question for the judge was asked among models, and there is none."""


class Asked(NamedTuple):
    """A step that is about to be answered."""

    address: Address
    ask: Ask
    who: Model | str
    inputs: Mapping[str, BaseModel]
    """The modules' outputs that it is shown."""
    joint: JointAsk | None = None
    """The question that is really put, if this one is a part of it."""


class Observer(Protocol):
    """Looks into minds while a stored run is executed again."""

    def asked(self, turn: "Turn", asked: Asked) -> None: ...

    def apply(self, turn: "Turn", module: Module, output: BaseModel) -> None:
        """Apply the module's output, in place of the turn."""


@dataclass
class Outside:
    """What acts on a run's turns, or looks into them, from outside the scenario."""

    forced: dict[Address, dict[str, Any]]
    """The answers that a fork forces in this round. The step that uses one takes it out."""
    watcher: Watcher | None = None
    observer: Observer | None = None
    models_play: bool = False
    """Whether a model has answered for any agent, or is about to."""


class Turn:
    """One agent's pass: the way to its answer to `ask` or, with none, its reflection at the end of the round."""

    def __init__(
        self, thinker: Thinker, outside: Outside, member: Member, mind: Mind, batch: int, ask: Ask | None = None
    ) -> None:
        self.thinker, self.member, self.mind, self.batch, self.ask = thinker, member, mind, batch, ask
        self.outside = outside
        self.answer: Any = None
        self.played: BaseModel | None = None
        """A real person's answer, which the world gets in place of the agent's."""
        self._answered: Ask | None = None
        self.steps: list[StepRow] = []
        self._scenario, self._agent = thinker.scenario, member.agent
        self._times: dict[str, int] = {}
        self._recorded: dict[str, str] = {}
        self._of_nodes: Moment | None = None
        self._failure: Exception | None = None
        self._parts: list[Part] = []
        """What one call has answered for the modules that are still to come."""

    def calls_a_model(self) -> bool:
        acts = self.ask is not None and isinstance(self._actor(self.ask), Model)
        may_think = self.ask is None or self._scenario.wiring is not None
        return acts or (may_think and self.member.thinks_by_model)

    def begin(self) -> AgentState:
        """The state with which it enters the graph."""
        self.member.asker, self.mind.outputs = self._ask_further, {}
        if self._scenario.wiring is not None:  # The user's nodes share a stream, whichever modules run between them.
            self._of_nodes = self.begin_moment(f"nodes of {self.ask.phase if self.ask else 'reflection'}", self.ask)
        return AgentState(mind=self.mind, ask=self.ask, outputs={}, answer=None)

    def act(self, state: AgentState) -> dict[str, Any]:
        """The node `act`."""
        if self.ask is None:
            raise GraphError(
                'The graph reached "act" at the end of a round, when nothing is asked. '
                'Route by state["ask"], and list the targets of a conditional edge that leads a module to "act".'
            )
        if not isinstance(ask := state["ask"], Ask) or ask.agent != self.mind.name:
            raise GraphError(f'A node changed "ask" to {ask!r:.60}. Give an Ask for {self.mind.name}.')
        self._read(state)
        self.answer = self._take(ask, self._actor(ask), None, on_the_way=False)
        self._answered = ask
        self._back_to_nodes()
        return {"answer": self.answer}

    def think(self, state: AgentState, module: Module) -> dict[str, Any]:
        """A module's node."""
        mind, member, name = self.mind, self.member, module.name
        if name in self.member.off:
            self._record(self._numbered(name), "off", self._on_the_way(module), None)
            return {}
        self._read(state)
        who = thinks_with(self._scenario, self._agent, module)
        if self._scenario.wiring is not None:  # In the usual graph no module runs again before all are cleared.
            member.leanings.begin(name)
        if (ask := module_ask(self.thinker, member, mind, module)) is None:
            self._record(self._numbered(name), who if isinstance(who, str) else "model", self._on_the_way(module), None)
            member.leanings.end()
            self._back_to_nodes()
            return {}
        output = self._take(ask, who, module, on_the_way=True)
        self._apply(module, output)
        self._back_to_nodes()
        return {"outputs": {name: output}}

    def passed(self, nodes: list[str]) -> None:
        """A node of the user's need not take a step, so the steps alone would not tell the way that the pass went."""
        if self.steps:
            last = self.steps[-1]
            self.steps[-1] = last._replace(input=dump(json.loads(last.input) | {"path": nodes}))

    def end(self, state: AgentState | None) -> None:
        """Take the state with which it leaves a rewired graph, where a node may have given or changed the answer."""
        self.member.asker = None
        self._raise_failure()
        if state is None:
            return
        self._read(state)
        if self.ask is None:
            return
        ask, answer = self.ask, state["answer"]
        if self.played is not None:  # No node may change what a person did.
            self.answer = self.played
            if self._recorded.get(ask.phase) != dump(self.played):
                self._record(self._numbered(ask.phase), "person", {}, self.played)
            return
        if answer is None:
            raise GraphError(f'The graph ended without acting on {ask.agent}\'s {ask.phase}. Lead that way to "act".')
        if answer is self.answer and self._answered and dump(answer) == self._recorded.get(self._answered.phase):
            if self._answered is not ask:  # The world still needs an answer to the question that it asked.
                self._given_by_a_node(answer, ask)
            if isinstance(answer, ask.answer):
                return
        self.answer = self._given_by_a_node(answer, ask)
        # An answer taken over from an earlier step was made by whoever made that one.
        makers = [step.mode for step in self.steps if step.output == dump(self.answer)]
        self._record(self._numbered(ask.phase), makers[-1] if makers else "scripted", {}, self.answer)

    def put_afterwards(self, ask: Ask) -> Asked:
        """Make ready a question that is no part of the run. It is shown all of the agent's thinking, as it stands."""
        self.member.moment = Moment(ask.phase, question=partial(in_words, ask))
        address = Address(self.mind.round, self.batch, self.mind.name, ask.phase)
        return Asked(address, ask, thinks_with(self._scenario, self._agent, None), self._inputs(None))

    def _ask_further(self, ask: Ask) -> BaseModel:
        if not isinstance(ask, Ask) or ask.agent != self.mind.name:
            raise GraphError(f"mind.ask takes an Ask for that mind's own agent, {self.mind.name}.")
        if ask.phase in self.thinker.modules:
            raise GraphError(f"A node's question is named like the module {ask.phase!r}. Give it another phase.")
        if step_name(ask.phase) != ask.phase:
            raise GraphError(f"The phase {ask.phase!r} ends as careb numbers repeated steps. Leave out the number.")
        who = self._actor(ask) if ask.judged else thinks_with(self._scenario, self._agent, None)
        interrupted = self.member.moment
        try:
            return self._take(ask, who, None, on_the_way=True)
        except CarebError as error:
            self._failure = error
            raise
        finally:
            self.member.moment = interrupted

    def _read(self, state: AgentState) -> None:
        """Show the mind what earlier nodes made. Where one changed a module's output, the change takes effect."""
        mind, outputs = self.mind, state["outputs"]
        mind.outputs = outputs
        if self._scenario.wiring is None:
            return
        for name, module in self.thinker.modules.items():
            if name not in outputs:
                continue
            if name in self.member.off:
                mind.outputs = {key: output for key, output in mind.outputs.items() if key != name}
                continue
            output = self._given_by_a_node(outputs[name], Ask(mind.name, name, "", module.output, module.rule))
            if dump(output) != self._recorded.get(name):
                self._record(self._numbered(name), "scripted", self._on_the_way(module), output)
                self._parts = []
                self.member.leanings.begin(name)
                self._apply(module, output.model_copy())
                self._back_to_nodes()
            mind.outputs = {**mind.outputs, name: output}

    def _given_by_a_node(self, value: Any, ask: Ask) -> BaseModel:
        try:
            answer = within_options(value, ask, f"For {ask.phase}, a node of the graph")
        except InputError as error:
            raise GraphError(str(error)) from None
        order_sets(answer)
        return answer

    def _apply(self, module: Module, output: BaseModel) -> None:
        self.mind.notes[module.name], self.member.noted_in[module.name] = output, self.mind.round
        member = self.member
        # A stream of its own, so that it draws the same whether or not the rule has drawn.
        member.moment = Moment(f"after {module.name}", member.taken[module.name], question=member.moment.question)
        if self.outside.observer:
            self.outside.observer.apply(self, module, output)
        else:
            module.apply(self.mind, output)
        self.member.leanings.end()

    def _actor(self, ask: Ask) -> Model | str:
        if ask.judged and self._scenario.judge is None and self.outside.models_play:
            raise NoJudge(
                f"The question {ask.phase!r} is for a judge, and the scenario has none. Its rule cannot stand in "
                "where models play. Give one with --set judge=PROVIDER:NAME, or ask only if society.has_judge."
            )
        who: Model | str = (self._scenario.judge or "rules") if ask.judged else acts_with(self._scenario, self._agent)
        return who

    def _take(self, ask: Ask, who: Model | str, module: Module | None, on_the_way: bool) -> BaseModel:
        """Answer one step, and record it."""
        self._raise_failure()
        member, mind, step = self.member, self.mind, self._numbered(ask.phase)
        address = Address(mind.round, self.batch, mind.name, step)
        part = self._part_for(ask, who, address) if module and self._scenario.reflection == "one-call" else None
        self.begin_moment(ask.phase, ask)
        inputs = self._inputs(module)
        shown = {"facts": mind.facts, "sees": ask.sees, "modules": part.inputs if part else list(inputs)}
        shown["regard"] = {other: round(mind.regard(other), 2) for other in member.leanings.towards}
        shown["desires"] = mind.desires
        if module is None:  # A module's question is always the same.
            shown["question"] = str(ask.question)
        if part:
            answer, mode, calls, dropped = part.answered
            shown[TOGETHER], member.moment.recalled = part.together, part.recalled
        elif not on_the_way and isinstance(self.played, ask.answer):
            answer, mode, calls = self.played.model_copy(deep=self._scenario.wiring is not None), "person", ()
            dropped = max(0, member.attention.witnessed - member.shared.max_events)
        else:
            asked = Asked(address, ask, who, inputs)
            if self.outside.observer:
                self.outside.observer.asked(self, asked)
            answer, mode, calls, dropped = self._answer(asked)
        order_sets(answer)
        more = {"events dropped": dropped, **_recalled(member), **(self._on_the_way(module) if on_the_way else {})}
        if mode == "rules":
            more["remarks"] = member.moment.remarks
        self._record(step, mode, shown | more, answer, calls)
        return answer

    def _answer(self, asked: Asked) -> Answered:
        member, mind, forced = self.member, self.mind, self.outside.forced
        address, ask, who = asked.address, asked.ask, asked.who
        dropped = max(0, member.attention.witnessed - member.shared.max_events)
        if forced and address in forced:
            answer = within_options(forced.pop(address), ask, f"For {address}, the fork", weights=False)
            return Answered(answer, "forced", (), dropped)
        if not isinstance(who, Model):
            return Answered(without_a_model(ask, mind, who), who, (), dropped)
        content = self.thinker.content(member, mind, ask, asked.inputs)
        question = self.thinker.question(member, mind, ask, address, who, content)
        return Answered(*self.thinker.answers.answer(question), question.calls, content.dropped)

    def _part_for(self, ask: Ask, who: Model | str, address: Address) -> Part | None:
        """A module's part of one call, unless it is answered alone.

        Each part builds on those before it. So where one is forced or no longer fits, the rest are asked again.
        """
        is_next = bool(self._parts) and self._parts[0].ask.phase == ask.phase
        if is_next and not self._parts[0].fits(ask):
            self.member.asked_apart.add(ask.phase)
            is_next = False
        if address in self.outside.forced or not isinstance(who, Model):
            self._parts = []
        elif not is_next:
            joint = joint_ask(self.thinker, self.member, self.mind, ask)
            self._parts = self._ask_together(joint, who, address) if joint else []
        return self._parts.pop(0) if self._parts else None

    def _ask_together(self, joint: JointAsk, model: Model, first: Address) -> list[Part]:
        names = [part.phase for part in joint.parts]
        inputs: dict[str, BaseModel] = {}
        for place, name in enumerate(names):
            notes = self._inputs(self.thinker.modules[name])
            inputs |= {other: note for other, note in notes.items() if other not in names[:place]}
        self.begin_moment(joint.phase, joint)
        if self.outside.observer:
            steps = [first.step, *map(self._next_number, names[1:])]
            for step, part in zip(steps, joint.parts, strict=True):
                self.outside.observer.asked(self, Asked(first._replace(step=step), part, model, inputs, joint))
        address = first._replace(step=self._numbered(joint.phase))
        whole, parts = self._answer(Asked(address, joint, model, inputs)), []
        for place, part in enumerate(joint.parts):
            if (answer := JointAsk.part_of(whole.answer, part.phase)) is not None:
                answered = whole._replace(answer=answer, calls=() if place else whole.calls)
                shown = list(dict.fromkeys([*inputs, *names[:place]]))
                together = {"call": address.step, "modules": names}
                parts.append(Part(part, answered, shown, self.member.moment.recalled, together))
        return parts

    def begin_moment(self, name: str, ask: Ask | None) -> Moment:
        member = self.member
        member.moment = Moment(name, member.taken[name])
        member.taken[name] += 1
        if ask and type(self._scenario.recall) is not LastRounds:  # It has no use for the question.
            member.moment.question = partial(in_words, ask)
        return member.moment

    def _back_to_nodes(self) -> None:
        if self._of_nodes:
            self.member.moment = self._of_nodes

    def _raise_failure(self) -> None:
        """A node may catch what `mind.ask` raises, but a spent budget or an outage must never become behaviour."""
        if self._failure:
            raise self._failure

    def _inputs(self, module: Module | None) -> dict[str, BaseModel]:
        """The modules' outputs that a step is shown. One that missed its latest turn is shown only to itself."""
        mind, places, inputs = self.mind, self.thinker.places, {}
        for name, output in mind.notes.items():
            if module is not None and module.inputs is not None and name not in module.inputs:
                continue
            was_due = module is not None and self.ask is None and places.get(name, 0) < places[module.name]
            latest_turn = mind.round if was_due else mind.round - 1
            if self.member.noted_in.get(name, mind.round) >= latest_turn or (module and module.name == name):
                inputs[name] = output
        if module is not None or self.ask is None:
            return inputs
        # What a later module has digested reaches an action through that one alone, unless it is newer.
        carriers = self.thinker.carriers
        return {name: one for name, one in inputs.items() if carriers.get(name) not in inputs or name in mind.outputs}

    def _on_the_way(self, module: Module | None) -> dict[str, Any]:
        """Marks a step that is not where a reader of the run would take it to be."""
        if self.ask is not None:
            return {"before": self.ask.phase}
        return {"reflecting": True} if module is None else {}

    def _numbered(self, name: str) -> str:
        """A step that comes round again in one pass needs an address of its own in the journal."""
        step = self._next_number(name)
        self._times[name] = self._times.get(name, 0) + 1
        return step

    def _next_number(self, name: str) -> str:
        times = self._times.get(name, 0) + 1
        return name if times == 1 else f"{name}#{times}"

    def _record(
        self, step: str, mode: str, shown: Mapping[str, Any], output: Any, calls: Sequence[CallRow] = ()
    ) -> None:
        given = dump({key: value for key, value in shown.items() if value})
        row = StepRow(self.mind.round, self.batch, self.mind.name, step, mode, given, dump(output))
        self.steps.append(row)
        if output is not None:
            self._recorded[step_name(step)] = row.output
        if self.outside.watcher:
            self.outside.watcher.step(row, calls)


def _recalled(member: Member) -> dict[str, Any]:
    """For the trace, if the step drew on memory. The last rounds are in the trace already, so they are only counted."""
    recalled = member.moment.recalled
    if not recalled:
        return {}
    if recalled is member.attention.memories and not member.shared.lifelong:
        return {"remembered": {"events": len(recalled), "since round": recalled[0].round}}
    told = [(one.round, sentence(one.event.actor, event_text(one.event.text, one.event.quote))) for one in recalled]
    return {"recalled": told}
