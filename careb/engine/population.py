"""Who is in a society: its first members, those who join and leave, and which modules each has on."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from careb.core.agent import Agent
from careb.core.errors import InputError, TurnoverError, unknown
from careb.core.member import Attention, Leanings, Member, Shared, Ties
from careb.core.mind import Mind
from careb.core.model import Model
from careb.core.module import Module
from careb.scenario.changes import Alter, altered
from careb.scenario.definition import MAX_AGENTS, Scenario, modules_off
from careb.scenario.description import describe_agent
from careb.store.format import TieRow, TurnoverRow, dump


class Population:
    """`on_join` is told of each newcomer, once it has a member and a mind."""

    def __init__(self, scenario: Scenario, shared: Shared, on_join: Callable[[str], None]) -> None:
        self.scenario, self.shared, self._on_join = scenario, shared, on_join
        self.members: dict[str, Member] = {}
        self.minds: dict[str, Mind] = {}
        self.newcomers: set[str] = set()
        self.leavers: dict[str, Member] = {}
        """Those who have left in this round. The world may still record what they did."""
        self.answering = False
        """Whether a batch is under way, so that only rules and modules are running."""
        self.ended = False
        self._roll: list[str] = []
        self._turnover: list[tuple[TurnoverRow, dict[str, Any]]] = []
        self._ties: list[TieRow] = []
        for agent, kin in zip(scenario.agents, _kin(scenario), strict=True):
            self._add(agent, kin)

    def member(self, name: str) -> Member:
        """One who is there, or has left only in this round."""
        try:
            return self.members.get(name) or self.leavers[name]
        except (KeyError, TypeError):
            raise self.absent(name) from None

    def absent(self, name: Any) -> InputError:
        if isinstance(name, str) and (name in self.leavers or name in self.shared.departed):
            return TurnoverError(f"{name} has left the society. Take the names from society.names, as it is now.")
        return unknown("agent", name, self.members)

    def adopt(self, scenario: Scenario) -> dict[str, Agent]:
        """Put a scenario in force, which may be a fork's that changes someone. Gives the members as they now are."""
        self.scenario, first = scenario, {agent.name: agent for agent in scenario.agents}
        for name, member in self.members.items():
            member.agent = self.minds[name].agent = first.get(name) or _as_forks_left(member.agent, scenario)
        return {name: member.agent for name, member in self.members.items()}

    def join(self, agent: Agent) -> None:
        self._check_newcomer(agent)
        scenario, family = self.scenario, []
        if agent.group is not None and scenario.kinship:
            family = [name for name, member in self.members.items() if member.agent.group == agent.group]
        kin = family[: scenario.max_ties]
        self._ties += self._tie_changes(kin)
        agent = _as_forks_left(_connected(agent, scenario), scenario)
        self._add(agent, kin)
        for name in kin:
            if len(self.members[name].ties.kin) < scenario.max_ties:
                self.members[name].ties.add_kin(agent.name, scenario.kin_start)
        starting = self._tie_changes([agent.name, *kin])
        self._ties += starting
        self.newcomers.add(agent.name)
        self._note("join", agent.name, agent=describe_agent(agent, scenario), ties=[row[1:] for row in starting])
        self._on_join(agent.name)

    def leave(self, name: str) -> None:
        self._refuse_while_answering("leave")
        self._refuse_in_fixed_cast("leave")
        if not isinstance(name, str):
            raise InputError(f"society.leave takes an agent's name, and was given {name!r:.60}.")
        if name not in self.members:
            raise self.absent(name)
        self.leavers[name] = self.members.pop(name)
        del self.minds[name]
        self._note("leave", name)

    def end(self, reason: str) -> None:
        self._refuse_while_answering("end")
        if not isinstance(reason, str) or not reason.strip():
            raise InputError(f'The reason for ending is {reason!r:.60}. Give text, such as "the lake is empty".')
        if not self.shared.round:
            raise InputError("A run cannot end before its first round. To refuse a scenario, raise in World.check.")
        if not self.ended:
            self.ended = True
            self._note("end", None, reason=reason)

    def roll(self) -> list[str]:
        """All who were there at some time in this round, in the order of `society.names`."""
        return self._roll

    def close_round(self) -> tuple[list[TieRow], list[TurnoverRow]]:
        """The round's changes of ties and of members. Those who left in it are then forgotten."""
        ties = self._ties + self._tie_changes(self._roll)
        turnover = [row._replace(details=dump(details | self._span(row))) for row, details in self._turnover]
        if self.leavers:
            self._roll = list(self.members)
            self.shared.names -= self.leavers.keys()
            self.shared.departed |= self.leavers.keys()
            for member in self.members.values():
                for name in (member.ties.levels.keys() | member.ties.kin.keys()) & self.leavers.keys():
                    member.ties.forget(name)
        self.newcomers, self.leavers, self._turnover, self._ties = set(), {}, [], []
        return ties, turnover

    def _span(self, row: TurnoverRow) -> dict[str, int]:
        """Metrics count an agent in the round of its coming or going only if it could take part in that round."""
        recorded, questions = row.agent in self.shared.measures, self.shared.batch
        if row.kind == "join":
            too_late = not row.round or (0 < questions == row.batch and not recorded)
            return {"first_round": row.round + too_late}
        if row.kind == "leave":
            too_early = row.round > 0 and row.batch == 0 < questions and not recorded
            return {"last_round": row.round - too_early}
        return {}

    def _add(self, agent: Agent, kin: Sequence[str]) -> None:
        scenario, name = self.scenario, agent.name
        start = dict.fromkeys(kin, scenario.kin_start) | agent.ties
        ties = Ties(start, kin, default=scenario.default_tie, floor=scenario.kin_floor, limit=scenario.max_ties)
        self.members[name] = member = Member(agent, self.shared, ties, Attention(name, self.shared))
        self.minds[name] = Mind(member)
        self.minds[name].round = self.shared.round
        self.shared.names.add(name)
        self._roll.append(name)

    def _check_newcomer(self, agent: Agent) -> None:
        self._refuse_while_answering("join")
        self._refuse_in_fixed_cast("join")
        if not isinstance(agent, Agent):
            raise InputError(f"society.join was given {agent!r:.60}. Write society.join(Agent(NAME)).")
        if agent.name in self.shared.names or agent.name in self.shared.departed:
            whose = "is here already" if agent.name in self.members else "has left"
            raise TurnoverError(f"The name {agent.name!r} is taken by an agent who {whose}. Give the newcomer another.")
        if len(self.members) >= MAX_AGENTS:
            raise InputError(f"A society holds at most {MAX_AGENTS:,} agents at once. Let some leave first.")
        for other in agent.ties:
            if other not in self.members:
                raise TurnoverError(
                    f"{agent.name} cannot join with a tie to {other!r}, who is not here. Remove that tie."
                )
        modules_off(self.scenario, agent)
        for module in self.scenario.modules:
            module.check([agent])

    def _refuse_while_answering(self, method: str) -> None:
        if self.answering:
            raise InputError(f"A rule or a module called society.{method}. Call it in the world's round instead.")

    def _refuse_in_fixed_cast(self, method: str) -> None:
        world = type(self.scenario.world)
        if world.fixed_cast:
            raise TurnoverError(
                f"Nobody can {method} {world.__name__}, whose state and metrics are made for its first agents. "
                "If your subclass keeps those up itself, set fixed_cast = False in it."
            )

    def _note(self, kind: str, name: str | None, **details: Any) -> None:
        shared = self.shared
        self._turnover.append((TurnoverRow(shared.round, shared.batch, len(shared.events), kind, name, ""), details))

    def _tie_changes(self, names: Sequence[str]) -> list[TieRow]:
        number = self.shared.round
        return [TieRow(number, name, *change) for name in names for change in self.member(name).ties.take_changes()]


def _kin(scenario: Scenario) -> list[list[str]]:
    """Those of each of the scenario's agents."""
    families: dict[str, list[str]] = {}
    for agent in scenario.agents:
        if agent.group is not None and scenario.kinship:
            families.setdefault(agent.group, []).append(agent.name)
    place = {name: i for family in families.values() for i, name in enumerate(family)}
    found = []
    for agent in scenario.agents:
        family = families.get(agent.group or "", [])
        # In a family larger than anyone can keep ties with, each knows those who follow it in the list.
        known = range(1, min(len(family), scenario.max_ties + 1))
        found.append([family[i] for i in sorted((place[agent.name] + step) % len(family) for step in known)])
    return found


def _connected(agent: Agent, scenario: Scenario) -> Agent:
    """A newcomer who merely names the scenario's model reaches it where the command says that it is."""
    default, own = scenario.model, agent.model
    if isinstance(own, Model) and not scenario.newcomer_models:
        return agent.replace(model=None)
    if not (isinstance(default, Model) and isinstance(own, Model) and own.name == default.name):
        return agent
    return agent if own.chat is not None or own.base_url or own.options else agent.replace(model=default)


def _as_forks_left(newcomer: Agent, scenario: Scenario) -> Agent:
    for one in scenario.interventions:
        if isinstance(one, Alter) and one.agent.name == newcomer.name:
            newcomer = altered(newcomer, one.agent)
    return newcomer


def clear_disposition(member: Member, mind: Mind) -> None:
    """Drop the regard and the desires that modules have set."""
    member.leanings, mind.desires = Leanings(), {}


def keep_only(on: Sequence[Module], member: Member, mind: Mind) -> None:
    """Off means off: what a lost or replaced module left behind goes with it."""
    kept = {m.name: mind.notes[m.name] for m in on if isinstance(mind.notes.get(m.name), m.output)}
    switched_off = member.noted_in.keys() - {module.name for module in on}
    replaced = mind.notes.keys() - kept.keys()
    for name in switched_off | replaced:
        member.state.pop(name, None)
    if kept.keys() != mind.notes.keys():
        mind.notes = kept
        _apply_again([m for m in on if m.name in kept and member.noted_in.get(m.name) == mind.round], member, mind)
    knew_ties, member.knows_ties = member.knows_ties, any(module.keeps_ties for module in on)
    if knew_ties and not member.knows_ties:
        member.ties.restart()


def _apply_again(modules: Sequence[Module], member: Member, mind: Mind) -> None:
    """Rebuild regard and desires from these modules alone. What they did to ties and state is done already."""
    state, ties = deepcopy(member.state), member.ties
    member.ties = deepcopy(ties)
    clear_disposition(member, mind)
    for module in modules:
        member.leanings.begin(module.name)
        module.apply(mind, mind.notes[module.name])
    member.leanings.end()
    member.ties = ties
    member.state.clear()
    member.state.update(state)
