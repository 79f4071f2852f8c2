"""A rule's chances as a formula of fitted settings. One function serves a run, `validate` and `fit` alike."""

import inspect
import random
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from careb.core.errors import InputError, unknown
from careb.core.fitted import Declared, declared
from careb.core.mind import Mind
from careb.core.settings import Settings

Floats = NDArray[np.float64]
Chance = Callable[[Any, Any, Any], Any]

LEVELS, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
SHARES = _WEIGHTS / _WEIGHTS.sum()
"""A setting that varies has seven levels, whose shares give the first thirteen moments of a normal distribution."""
MAX_VARYING = 3
SLIP = 1e-6
"""Is added to the chance of a person's move, so that one which the formula rules out does not decide everything."""


class Formula:
    """Stands for one value in the dict that a rule returns, as a `Distribution` does, and is much quicker to fit.

    Args:
        chance: A function `chance(settings, cues, value)` that gives the probability of a value. It is given NumPy
            arrays, so write `np.where` for `if`. It reads the fitted settings and the cues as attributes.
        owner: The world or the module that has those settings.
        mind: The agent's mind. Where a setting varies between agents, it has its own value for life, which is its
            trait of that name if it has one.
        values: All the values that may be given. Their chances add up to 1.
        keys: For a field that is a `dict`, its keys. A cue may then be a list, with a number for each key.
        **cues: All else that the formula reads, as numbers.

    Example:
        >>> def sharing(settings, cues, value):
        ...     chance = settings.warmth * cues.friendly
        ...     return value * chance + (1 - value) * (1 - chance)
        >>> class Camp(World):
        ...     warmth: float = fitted(0.8, 0, 1)
        ...
        ...     def rule(self, mind):
        ...         return {"shares": Formula(sharing, self, mind, [0, 1], friendly=mind.regard("Bo") >= 0)}
    """

    def __init__(
        self,
        chance: Chance,
        owner: Settings,
        mind: Mind,
        values: Sequence[Any],
        /,
        keys: Sequence[str] | None = None,
        **cues: float | Sequence[float],
    ) -> None:
        if not inspect.isfunction(chance) or chance.__closure__ or chance.__defaults__:
            # A fit calls one such function for all decisions at once, so it must hold nothing of any one of them.
            raise InputError("A Formula takes a function at the top of your file. Give it what else it needs as cues.")
        if not isinstance(owner, Settings) or not isinstance(mind, Mind):
            raise InputError(f"Write Formula({chance.__name__}, WORLD_OR_MODULE, mind, VALUES, CUE=NUMBER, ...).")
        self.chance, self.owner, self.mind, self.values, self.keys = chance, owner, mind, tuple(values), keys
        self.cues = {name: self._checked(name, cue) for name, cue in cues.items()}

    def chances(self) -> Any:
        """This agent's chance of each value, as a dict. With `keys`, there is such a dict for each key."""
        rows = [dict(zip(self.values, row, strict=True)) for row in self._own_table().tolist()]
        return rows[0] if self.keys is None else dict(zip(self.keys, rows, strict=True))

    def draw(self, rng: random.Random) -> Any:
        """One value, or a dict with one for each key.

        Args:
            rng: The source of chance.
        """
        drawn = [rng.choices(self.values, cum_weights=row)[0] for row in self._own_table().cumsum(axis=1).tolist()]
        return drawn[0] if self.keys is None else dict(zip(self.keys, drawn, strict=True))

    def _own_table(self) -> Floats:
        table: Floats = table_of(self, Reader(type(self.owner), vars(self.owner), self.mind))[0]
        return table

    def _checked(self, name: str, cue: Any) -> Any:
        """A number, or a column with a row for each key."""
        try:
            if self.keys is not None and hasattr(cue, "__len__"):
                return np.array(cue, dtype=float).reshape(len(self.keys), 1)
            return np.float64(float(cue))  # As in a fit's arrays: on a plain truth value, `~` would give -1 or -2.
        except (TypeError, ValueError):
            wanted = "a number" if self.keys is None else "a number, or one for each key"
            raise InputError(f"For {self.chance.__name__}, the cue {name} is {cue!r:.60}. Give {wanted}.") from None


class Reader:
    """The settings as a formula reads them. With no mind, each one that varies gets an axis for all of its levels."""

    def __init__(self, kind: type[Settings], values: Mapping[str, Any], mind: Mind | None = None) -> None:
        self._kind, self._values, self._mind = kind, values, mind
        self._declared = declared(kind)
        self._spreads = {one.spread_of: name for name, one in self._declared.items() if one.spread_of}
        self._read: list[str] = []
        self._axes = 0

    def __getattr__(self, name: str) -> Any:
        if name not in self._declared:
            error = unknown(f"fitted setting of {self._kind.__name__}:", name, self._declared)
            raise InputError(f"{error} A formula gets anything else as a cue.")
        value = self._values[name]
        self._read.append(name)
        if name in self._spreads:
            self._read.append(self._spreads[name])
            value = self._varied(name, value, self._values[self._spreads[name]], self._declared[name])
        setattr(self, name, value)
        return value

    def _varied(self, name: str, mean: float, spread: float, bounds: Declared) -> Any:
        if self._mind is None:
            if not spread:
                return mean
            self._axes += 1
            if self._axes > MAX_VARYING:
                raise InputError(f"A formula reads over {MAX_VARYING} settings that vary between agents. Keep fewer.")
            return np.clip(mean + spread * LEVELS, bounds.low, bounds.high).reshape(-1, *[1] * (self._axes + 1))
        if name in self._mind.agent.traits:
            own = self._mind.agent.traits[name]
            if type(own) not in (int, float) or not bounds.low <= own <= bounds.high:
                raise InputError(
                    f"{self._mind.name}'s {name} is {own!r:.60}. Give a number from {bounds.low} to {bounds.high}."
                )
            return own
        level: float = self._mind.trait(f"level of {name}", lambda rng: rng.choices(LEVELS.tolist(), SHARES)[0])
        return min(bounds.high, max(bounds.low, mean + spread * level))


class _Cues(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise unknown("cue", name, vars(self))


def settings_read(reader: Reader) -> list[str]:
    """The names of all that a formula has read of it, with the spreads of those that have one."""
    return reader._read


def shares_of_types(types: int) -> Floats:
    """A type is one level of each setting that varies. This is how common each is, in the order of `evaluate`."""
    shares: Floats = np.ones(1)
    while len(shares) < types:
        shares = np.outer(shares, SHARES).ravel()
    return shares


def evaluate(chance: Chance, settings: Reader, cues: Mapping[str, Any], values: NDArray[Any], rows: int) -> Floats:
    """The chances by type, row and value. A cue is a number or a column, and the values are a row or a column."""
    try:
        found = chance(settings, _Cues(**cues), values)
    except ValueError as error:
        if "truth value" not in str(error):
            raise
        raise InputError(f"{chance.__name__} is given arrays. Write np.where(TEST, A, B) in place of `if`.") from None
    shape = (*[len(LEVELS)] * settings._axes, rows, values.shape[-1])
    return np.broadcast_to(found, shape).reshape(len(LEVELS) ** settings._axes, *shape[-2:])


def check_chances(chance: Chance, table: Floats) -> Floats:
    """A fit looks only at the chance of what was done, so it would gain by any that add up to more than 1."""
    totals = table.sum(axis=-1)
    if table.size and not (table.min() > -1e-9 and abs(totals - 1).max() < 1e-6):
        worst = totals.flat[abs(totals - 1).argmax()]
        wrong = f"one is {table.min():.3g}" if table.min() < -1e-9 else f"they add up to {worst:.3g}"
        raise InputError(f"The chances of {chance.__name__} should be 0 or more and add up to 1, but {wrong}.")
    return table


def table_of(formula: Formula, settings: Reader) -> Floats:
    """One decision's chances by type, key and value."""
    rows = 1 if formula.keys is None else len(formula.keys)
    table = evaluate(formula.chance, settings, formula.cues, np.array(formula.values), rows)
    return check_chances(formula.chance, table)


def nearest(values: Sequence[Any], outcomes: Sequence[Any], chance: Chance) -> list[int]:
    """The place of each of a person's moves among the values. A number that is not there counts as the nearest."""
    places = {value: place for place, value in enumerate(values)}
    for outcome in outcomes:
        if outcome not in places:
            if not all(isinstance(one, int | float) for one in (outcome, *values)):
                raise InputError(f"A person gave {outcome!r:.60}. Add it to the values of {chance.__name__}.")
            places[outcome] = min(range(len(values)), key=lambda place: abs(values[place] - outcome))
    return [places[outcome] for outcome in outcomes]
