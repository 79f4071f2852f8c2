"""Carries out what a fork has forced, hidden or given a new seed, round by round."""

from collections.abc import Iterable
from typing import Any

from careb.core.errors import InputError
from careb.core.member import Shared
from careb.scenario.changes import Force, Hide, Intervention, Reseed
from careb.store.format import Address


class Interventions:
    """Those of the round in progress."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.forced: dict[Address, dict[str, Any]] = {}
        """The step that uses an answer takes it out."""
        self._hides: list[Hide] = []
        self._seeds: list[Reseed] = []

    def begin_round(self, everything: Iterable[Intervention]) -> None:
        due = [one for one in everything if one.round == self.shared.round]
        for force in (one for one in due if isinstance(one, Force)):
            self.forced[Address(force.round, force.batch, force.agent, force.step)] = force.answer
        self._hides = [one for one in due if isinstance(one, Hide)]
        self._seeds = [one for one in due if isinstance(one, Reseed)]
        self.shared.hidden = {hide.place for hide in self._hides}
        self.reach(0)

    def reach(self, batch: float) -> None:
        """That batch of questions is about to be asked."""
        for reseed in [one for one in self._seeds if one.batch <= batch]:
            self.shared.seed = reseed.seed
            self._seeds.remove(reseed)

    def end_round(self) -> None:
        """Another change may have sent the round a different way, past what was to be forced or hidden."""
        self.reach(float("inf"))
        fix = "The fork's other changes alter that round first. Fork the original run, with one change at a time."
        if self.forced:
            raise InputError(f"The answer for {min(self.forced)} cannot be forced, since it is not asked for. {fix}")
        for hide in self._hides:
            found = [(event.actor, event.kind) for _, event in self.shared.events[hide.place : hide.place + 1]]
            if found != [(hide.actor, hide.kind)]:
                raise InputError(f"The {hide.kind} that was to be hidden in round {hide.round} does not happen. {fix}")
