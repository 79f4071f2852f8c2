"""Takes a society through its rounds: the world's questions, batch by batch, and then reflection."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.event import Event
from careb.core.member import Shared
from careb.core.model import Model
from careb.core.society import Society
from careb.core.templates import Templates
from careb.engine.dispatch import Dispatcher
from careb.engine.journal import Answers
from careb.engine.played import as_played
from careb.engine.population import Population, clear_disposition, keep_only
from careb.engine.session import Watcher
from careb.engine.thinker import Thinker
from careb.engine.turn import Observer, Outside, Turn
from careb.scenario.answerers import acts_with, thinkers
from careb.scenario.changes import Force, Hide, Intervention, Played, Reseed
from careb.scenario.definition import Scenario, Stages, check_change, in_force, modules_off
from careb.scenario.schedule import announcements, turning_points
from careb.store.format import Address, EventRow, MeasureRow, RoundRows, StepRow, dump

MAX_BATCHES = 100_000


class Orchestrator:
    def __init__(
        self,
        stages: Stages,
        seed: int,
        answers: Answers,
        pool: Executor | None,
        watcher: Watcher | None = None,
        observer: Observer | None = None,
    ) -> None:
        self.stages, self.answers = stages, answers
        self.dispatcher = Dispatcher(pool)
        self.phases = _phases(stages)
        self.scenario = first = stages[1]
        self.world = first.world.model_copy(deep=True)
        self.shared = Shared(seed, set(), Templates({}), first.max_events)
        self.population = Population(first, self.shared, self._admit)
        self.members, self.minds = self.population.members, self.population.minds
        self.society = Society(self.population, first.rounds)
        self.interventions = _Interventions(self.shared)
        self.outside = Outside(self.interventions.forced, watcher, observer)
        self.before_batch: Callable[[Sequence[Turn]], None] = self.interventions.give_played
        """Is shown the turns of each batch of questions before any is taken, and may give them people's answers."""
        self._adopt(first)

    def rounds(self) -> Iterator[RoundRows]:
        self.world.setup(self.society)
        self.shared.deliver_anonymous()
        if not self.members:
            raise InputError(f"Everyone left in {type(self.world).__name__}.setup. Keep an agent, or let one join.")
        yield self._collect([])
        for number in range(1, self.society.rounds + 1):
            if self.phases.get(number, self.scenario) is not self.scenario:
                self._adopt(self.phases[number])
            self._begin_round(number)
            steps = self._play()
            if not self.members:
                self.population.end("everyone has left")
            steps += self._reflect()
            self.interventions.end_round()
            yield self._collect(steps)
            del steps  # In a crowd they are hundreds of megabytes, which the next round needs.
            if self.population.ended:
                return

    def _adopt(self, scenario: Scenario) -> None:
        """Put a scenario's settings in force, keeping the state that earlier rounds made."""
        from careb.cognition.graph import AgentGraph  # LangGraph loads slowly, and reading a run needs none.

        for key, value in scenario.world.model_copy(deep=True).settings().items():
            if getattr(self.scenario.world, key) != getattr(scenario.world, key):
                setattr(self.world, key, value)
        self.scenario = scenario
        self.society.kinship, self.society.has_judge = scenario.kinship, scenario.judge is not None
        self.society.wording = scenario.presentation.wording
        self.thinker = Thinker(scenario, self.world, self.answers)
        self.shared.templates = self.thinker.templates
        self.shared.recall, self.shared.lifelong = scenario.recall.recall, scenario.recall.lifelong
        self.graph = AgentGraph(scenario.modules, scenario.wiring)
        for name, agent in self.population.adopt(scenario).items():
            if name in self.society.agents:
                self.society.agents[name] = agent
            self._admit(name)

    def _admit(self, name: str) -> None:
        member = self.members[name]
        member.off = modules_off(self.scenario, member.agent)
        member.thinks_by_model = any(isinstance(who, Model) for who in thinkers(self.scenario, member.agent))
        self.outside.models_play |= member.thinks_by_model or isinstance(acts_with(self.scenario, member.agent), Model)
        on = [module for module in self.scenario.modules if module.name not in member.off]
        keep_only(on, member, self.minds[name])

    def _begin_round(self, number: int) -> None:
        scenario, shared = self.scenario, self.shared
        for name, member in self.members.items():
            member.attention.end_round(scenario.memory, scenario.max_events)
            member.taken.clear()
            member.moment.recalled = None
            self.minds[name].round = number
        shared.round, shared.broadcasts, shared.max_events = number, [], scenario.max_events
        shared.begin_batch(0, set())
        self.society.round = number
        self.interventions.begin_round(scenario.interventions)
        self.answers.begin_round(number)
        self.thinker.begin_round(self.world.instructions(self.society))
        for text in announcements(_stage_of(self.stages, number), number):
            self.society.emit(Event(None, "announcement", text))

    def _play(self) -> list[StepRow]:
        steps: list[StepRow] = []
        play = self.world.round(self.society)
        if not hasattr(play, "send"):
            raise InputError(f"{type(self.world).__name__}.round must yield its questions: answers = yield [Ask(...)]")
        answers: Any = None
        while True:
            try:
                asks = play.send(answers)
            except StopIteration:
                return steps
            finally:
                self.shared.deliver_anonymous()
            self._check(asks)
            self.shared.begin_batch(self.shared.batch + 1, {ask.agent for ask in asks})
            self.interventions.reach(self.shared.batch)
            turns = [self.turn(ask.agent, self.shared.batch, ask) for ask in asks]
            self.before_batch(turns)
            steps += self._take(turns)
            self.interventions.reach(self.shared.batch + 0.5)
            answers = [turn.answer for turn in turns]

    def _check(self, asks: Sequence[Ask]) -> None:
        world = type(self.world).__name__
        if not isinstance(asks, list | tuple) or not all(isinstance(ask, Ask) for ask in asks):
            raise InputError(f"{world}.round should yield one flat list of Asks, even for a single question.")
        if self.shared.batch >= MAX_BATCHES:
            raise InputError(f"{world}.round yielded {MAX_BATCHES:,} times in one round. Make it end.")
        for name, times in Counter(ask.agent for ask in asks).items():
            if name not in self.members:
                raise self.population.absent(name)
            if times > 1:
                raise InputError(f"{world} asks {name} {times} things at once. Put each in a yield of its own.")
        if clash := {ask.phase for ask in asks} & self.thinker.modules.keys():
            raise InputError(f"{world} has a phase named like the module {min(clash)!r}. Rename one of them.")

    def _reflect(self) -> list[StepRow]:
        if not self.scenario.modules and self.scenario.wiring is None:
            return []
        self.interventions.reach(self.shared.batch + 1)
        for name, member in self.members.items():
            clear_disposition(member, self.minds[name])
        return self._take([self.turn(name, self.shared.batch + 1) for name in self.members])

    def turn(self, name: str, batch: int, ask: Ask | None = None) -> Turn:
        mind = self.minds[name]
        mind.facts = self.world.observe(self.society, name)
        if not isinstance(mind.facts, dict | Mapping):
            raise InputError(f'{type(self.world).__name__}.observe should return a dict, such as {{"coins": 3}}.')
        return Turn(self.thinker, self.outside, self.members[name], mind, batch, ask)

    def _take(self, turns: list[Turn]) -> list[StepRow]:
        """Whoever finishes first, steps are kept in the order asked."""
        self.population.answering = True
        settled = turns if self.scenario.wiring is not None else []  # A module may run beside another's rule.
        for turn in settled:
            turn.member.ties_at_batch = dict(turn.member.ties.levels)
        self.dispatcher.take(self.take_pass, turns)
        for turn in settled:
            turn.member.ties_at_batch = None
        self.population.answering = False
        if self.outside.watcher:
            self.outside.watcher.batch()
        return [step for turn in turns for step in turn.steps]

    def take_pass(self, turn: Turn) -> None:
        if turn.ask is not None and self.graph.acts_at_once:
            # The way is the one node `act`, and entering LangGraph would cost several times what a rule does.
            turn.act(turn.begin())
            turn.end(None)
        else:
            turn.end(self.graph.take_pass(turn.begin(), turn))

    def _collect(self, steps: list[StepRow]) -> RoundRows:
        shared, number = self.shared, self.shared.round
        measures, roll = shared.measures, self.population.roll()
        measured = [MeasureRow(number, name, dump(measures[name])) for name in (None, *roll) if name in measures]
        events = [_event_row(number, batch, event) for batch, event in shared.events]
        ties, turnover = self.population.close_round()
        shared.events, shared.measures = [], {}
        return RoundRows(number, steps, events, measured, ties, turnover)


def _stage_of(stages: Stages, number: int) -> Scenario:
    return stages[max(start for start in stages if start <= number)]


def _phases(stages: Stages) -> dict[int, Scenario]:
    """The scenario in force from each round on. All are made now, so that a bad change costs no call."""
    for scenario in stages.values():
        for change in scenario.schedule:
            check_change(scenario, change)
    starts = {*stages, *(number for scenario in stages.values() for number in turning_points(scenario))}
    return {number: in_force(_stage_of(stages, number), number) for number in sorted(starts)}


def _event_row(number: int, batch: int, event: Event) -> EventRow:
    signals = {"benefit": event.benefit, "respect": event.respect, "assertion": event.assertion}
    signals |= {"unheard": True} if event.unheard else {}
    signals |= {"anonymous": True} if event.anonymous else {}
    witnesses = None if event.witnesses is None else list(event.witnesses)
    return EventRow(
        number, batch, event.actor, event.kind, event.target, event.text, event.quote,
        dump(witnesses), dump(signals), dump(event.data),
    )  # fmt: skip


class _Interventions:
    """Carries out what a fork has forced, hidden or given a new seed in the round in progress."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.forced: dict[Address, dict[str, Any]] = {}
        self._played: dict[Address, dict[str, Any]] = {}
        self._hides: list[Hide] = []
        self._seeds: list[Reseed] = []

    def begin_round(self, everything: Sequence[Intervention]) -> None:
        due = [one for one in everything if one.round == self.shared.round]
        for force in (one for one in due if isinstance(one, Force)):
            self.forced[Address(force.round, force.batch, force.agent, force.step)] = force.answer
        played = (row for one in everything if isinstance(one, Played) for row in one.answers)
        self._played = {Address(*row[:4]): row[4] for row in played if row[0] == self.shared.round}
        self._hides = [one for one in due if isinstance(one, Hide)]
        self._seeds = [one for one in due if isinstance(one, Reseed)]
        self.shared.hidden = {hide.place for hide in self._hides}
        self.shared.seeds_after = {one.event: one.seed for one in self._seeds if one.event is not None}
        self.reach(0)

    def give_played(self, turns: Sequence[Turn]) -> None:
        for turn in turns if self._played else ():
            if (
                turn.ask
                and (at := Address(turn.mind.round, turn.batch, turn.ask.agent, turn.ask.phase)) in self._played
            ):
                turn.played = as_played(turn.ask, self._played.pop(at))

    def reach(self, batch: float) -> None:
        """That batch of questions is about to be asked."""
        if due := [one for one in self._seeds if one.batch <= batch]:
            self.shared.reseed(due[-1].seed)
            self._seeds = [one for one in self._seeds if one not in due]

    def end_round(self) -> None:
        """Another change may have sent the round a different way, past what was to be forced or hidden."""
        self.reach(float("inf"))
        fix = "The fork's other changes alter that round first. Fork the original run, with one change at a time."
        if self.forced:
            raise InputError(f"The answer for {min(self.forced)} cannot be forced, since it is not asked for. {fix}")
        if self._played:
            raise InputError(f"The world does not ask for {min(self._played)}, which a person gave. Restore its code.")
        for hide in self._hides:
            found = [(event.actor, event.kind) for _, event in self.shared.events[hide.place : hide.place + 1]]
            if found != [(hide.actor, hide.kind)]:
                raise InputError(f"The {hide.kind} that was to be hidden in round {hide.round} does not happen. {fix}")
