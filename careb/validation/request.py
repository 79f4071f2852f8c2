"""What a validation is asked to do, and the samples of designs, games, people and decisions that this draws."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from careb.core.errors import InputError, unknown
from careb.core.seeds import seed_for
from careb.core.settings import Settings
from careb.scenario.definition import Scenario
from careb.tables.cells import folded
from careb.validation.moves import Move
from careb.validation.play import Place, Play
from careb.validation.workers import agent_rounds

T = TypeVar("T")
MAX_RUNS = 1_000_000
SAMPLES_ON_RULES = 10
_AGENT_ROUNDS = 100_000
"""What free play on rules takes by default, if that gives each design from 2 to 30 seeds."""
_ON_A_MODEL = {"samples": 4, "seeds": 3, "decisions": 100, "designs": 4}
_OF_ONE_TEST = {"moves": ("games", "players", "decisions", "steps", "samples"), "play": ("seeds", "margins")}


def as_names(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


class Request(Settings):
    """The arguments of `validate`, which explains them."""

    people: str | None = None
    changes: dict[str, Any] = {}
    without: tuple[str, ...] = ()
    only: Literal["moves", "play"] | None = None
    designs: PositiveInt | tuple[str, ...] | None = None
    games: PositiveInt | None = None
    players: PositiveInt | None = None
    decisions: PositiveInt | None = None
    steps: tuple[str, ...] = ()
    samples: int | None = Field(default=None, ge=2, le=1000)
    seeds: int | None = Field(default=None, ge=1, le=10_000)
    metrics: tuple[str, ...] = ()
    margins: dict[str, PositiveFloat] = {}
    seed: int = 1

    @model_validator(mode="after")
    def _takes_effect(self) -> Self:
        if self.only:
            self.refuse_idle("play" if self.only == "moves" else "moves", f"only {self.only} is asked for")
        return self

    def refuse_idle(self, test: str, reason: str) -> None:
        """Refuse a size of a test that will not be made."""
        for name in _OF_ONE_TEST[test]:
            if getattr(self, name):
                raise InputError(f"{name} would have no effect, since {reason}. Leave it out.")

    def chosen_designs(self, play: Play) -> list[str]:
        """A design in which nobody played has nothing to be compared with."""
        played = dict.fromkeys(game.design.name for game in play.games)
        names = [name for name in play.designs if name in played]
        if not isinstance(self.designs, tuple):
            return self.draw(names, self.designs, str)
        for name in self.designs:
            if name not in names:
                raise unknown("design with games:", name, names)
        return [name for name in names if name in self.designs] or names

    def with_defaults(self, scenarios: Sequence[Scenario], on_model: bool, moves: bool) -> Self:
        """A model's calls are paid for, so its sizes are small until the user gives any."""
        work = agent_rounds(scenarios)
        sizes: dict[str, Any] = {}
        if self.only != "moves":
            sizes["seeds"] = self.seeds or (
                _ON_A_MODEL["seeds"] if on_model else min(30, max(2, _AGENT_ROUNDS // work))
            )
            if sizes["seeds"] * len(scenarios) > MAX_RUNS:
                raise InputError(f"That is over {MAX_RUNS:,} runs. Give fewer seeds, or fewer designs.")
        if moves:
            sizes["samples"] = self.samples or (_ON_A_MODEL["samples"] if on_model else SAMPLES_ON_RULES)
            if on_model and not (self.games or self.players or self.decisions):
                sizes["decisions"] = _ON_A_MODEL["decisions"]
        return self.replace(**sizes)

    def designs_to_play(self, chosen: Sequence[str], on_model: bool) -> list[str]:
        if self.only == "moves":
            return []
        return self.draw(chosen, _ON_A_MODEL["designs"] if on_model and not self.designs else None, str)

    def chosen_decisions(self, games: Mapping[str, Sequence[Move]]) -> dict[str, set[Place]]:
        """By game: some of the games, then some of their people, and then some of those people's decisions."""
        steps = dict.fromkeys(move.place.step for moves in games.values() for move in moves)
        for step in self.steps:
            if folded(step) not in steps:
                raise unknown("step with moves to score:", step, steps)
        wanted = {*map(folded, self.steps)} or steps
        places = {name: [move.place for move in moves if move.place.step in wanted] for name, moves in games.items()}
        names = self.draw([name for name in places if places[name]], self.games, str)
        decisions = [(name, place) for name in names for place in dict.fromkeys(places[name])]
        players = {*self.draw(dict.fromkeys((name, place.player) for name, place in decisions), self.players, tuple)}
        theirs = [(name, place) for name, place in decisions if (name, place.player) in players]
        chosen: dict[str, set[Place]] = {}
        for name, place in self.draw(theirs, self.decisions, lambda one: (one[0], *one[1])):
            chosen.setdefault(name, {place}).add(place)
        return chosen

    def draw(self, items: Iterable[T], size: int | None, name: Callable[[T], object]) -> list[T]:
        """A random sample in the given order. A larger one holds every smaller one, whose replies are so used again."""
        items = list(items)
        if size is None:
            return items
        drawn = {*sorted(items, key=lambda item: seed_for(self.seed, "sample", name(item)))[:size]}
        return [item for item in items if item in drawn]
