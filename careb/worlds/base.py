"""The rules of a society."""

from abc import abstractmethod
from collections.abc import Generator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import pandas as pd

from careb.core.agent import Agent
from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.fitted import declared, read_settings
from careb.core.mind import Mind
from careb.core.settings import Settings
from careb.core.society import Society
from careb.metrics import Display, Metric, Proposition, Reference, Tables

Round = Generator[Sequence[Ask], list[Any], None]


class FinishedRun(Protocol):
    """The part of `careb.Run` that `measure_study` needs."""

    seed: int
    rounds: int

    def table(self, name: str) -> pd.DataFrame:
        """One of the run's tables."""


class World(Settings):
    """The rules of a society. Subclass it, and write `round`.

    Annotated attributes are settings. Each run gets its own copy of the world, and keeps its state on `self`. Mark a
    setting that only `setup` reads with `Field(frozen=True)`, so that a fork refuses to change it.

    The `measure_` methods are functions of stored runs: they see the world's settings, but not its state. What they
    return is stored with the run or the study, so that reading it needs none of your code.

    Attributes:
        reflects: Whether a scenario that names no modules gets the four CAREB modules, or none.
        state: The measure that stands for an agent's state in network metrics. None takes the first numeric one.
        templates: By key, the words that the world puts to a model. `Society.phrase` fills them in.
        wordings: By name, its templates in other words or in another language. `Presentation.wording` chooses one,
            and an audit of framing tries each.
        control_settings: For each of the controls "deaf" and "hermits" that it can give, the settings that make it.
        display: A `careb.metrics.Display`, which says how the viewer shows the world.
        fixed_cast: Set it to True if the world's state or metrics hold only for its first agents. `Society.join` and
            `Society.leave` are then refused.
        populations: By name, files that `fit` wrote, which `--settings NAME` loads. The first gives the defaults.
        propositions: The claims that a study can test, each a `careb.metrics.Proposition`.
        reference: A `careb.metrics.Reference`: published human results for `validate` to use by default.

    Example:
        >>> class Dice(World):
        ...     sides: int = 6
        ...
        ...     def round(self, society):
        ...         yield []  # Nobody is asked anything.
        ...         society.record(eyes=society.rng("throw").randint(1, self.sides))
        >>> careb.run(Scenario("dice", world=Dice(sides=1), agents=[Agent("An")])).metric("eyes")
        1.0
    """

    reflects: ClassVar[bool] = True
    state: ClassVar[str | None] = None
    templates: ClassVar[Mapping[str, str]] = {}
    wordings: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    control_settings: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    display: ClassVar[Display] = Display()
    fixed_cast: ClassVar[bool] = False
    populations: ClassVar[Mapping[str, Path]] = {}
    propositions: ClassVar[Sequence[Proposition]] = ()
    reference: ClassVar[Reference | None] = None

    if not TYPE_CHECKING:
        __setattr__ = object.__setattr__

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        if not isinstance(cls.display, Display):
            raise InputError(f"{cls.__name__}.display is a careb.metrics.Display; write Display(charts=[...]).")
        if not isinstance(cls.propositions, Sequence) or not all(isinstance(p, Proposition) for p in cls.propositions):
            raise InputError(f"{cls.__name__}.propositions is a list; write [Proposition(...)], from careb.metrics.")
        population = default_population(cls) if "populations" in vars(cls) else None
        for name, value in population["settings"].items() if population else ():
            if name not in declared(cls):
                raise InputError(
                    f"The first population of {cls.__name__} sets {name}, which is no fitted setting of it."
                )
            cls.model_fields[name].default = value

    def cast(self, agents: Sequence[Agent]) -> Sequence[Agent]:
        """The scenario's agents once `set` has changed this world, for a world with a setting that counts them."""
        return agents

    def check(self, agents: Sequence[Agent]) -> None:
        """Raise `InputError` if these agents cannot live here. It is called when the scenario is made."""

    def plays_for(self, agent: Agent, agents: Sequence[Agent]) -> bool:
        """Whether the world itself makes this agent's moves. Such an agent reflects on rules, and so costs no call.

        Args:
            agent: The agent in question.
            agents: All the agents of the scenario.
        """
        return False

    def setup(self, society: Society) -> None:
        """Make the starting state."""

    def instructions(self, society: Society) -> str:
        """The rules, as every model is told them."""
        return ""

    def observe(self, society: Society, agent: str) -> Mapping[str, Any]:
        """What an agent knows of its own situation now, as plain data."""
        return {}

    def profile(self, mind: Mind) -> Mapping[str, Any]:
        """What prompts say of an agent's lasting traits, as plain data, whichever modules are on. See `Mind.trait`."""
        return {}

    def newest_first(self, wording: str) -> bool:
        """Whether prompts in that wording tell the rounds from the newest to the oldest. Each round keeps its order.

        Where a world's questions show only the present round, a provider's cache then holds the start of reflection.
        """
        return False

    @abstractmethod
    def round(self, society: Society) -> Round:
        """Yield lists of asks and receive their answers. One yield is simultaneous play; a loop is turn-taking."""

    def measure_run(self, tables: Tables) -> Mapping[str, Metric]:
        """The run's metrics, by name. By default they are the means of all that the world recorded.

        For a time to an event that never came, give None, and give the metric NAME_censored for how long the run was
        watched. A study then compares restricted means, where it would otherwise drop the run as missing.
        """
        return tables.means()

    def measure_meanings(self) -> Mapping[str, str]:
        """By measure, a few words that the viewer shows beside its name, or that say what a `shock` is."""
        return {}

    def measure_rounding(self) -> Mapping[str, float]:
        """By metric, how far an experiment may have moved it by rounding what it paid. `validate` allows for that."""
        return {}

    def measure_agents(self, tables: Tables) -> Mapping[str, Any]:
        """Further columns for the `agent_rounds` table, each with a value for every row of `tables.agent_rounds`.

        The `tables` that hooks are given hold only what was recorded, so another hook calls this one for its columns.
        """
        return {}

    def measure_propositions(self, tables: Tables) -> Mapping[str, Metric]:
        """The statistics behind `propositions`, each beside its NAME_null. Only studies show them."""
        return {}

    def measure_study(self, arms: Mapping[str, Sequence[FinishedRun]]) -> Mapping[str, Any]:
        """A study's further tables and figures by name, as DataFrames and Matplotlib figures, from each arm's runs.

        Each name must be fit for a file. A table's `attrs["note"]` is printed under it.
        """
        return {}


@cache
def default_population(kind: type[World]) -> dict[str, Any] | None:
    """The first of a world's `populations`, as a run keeps it."""
    return next((read_settings(Path(path)) for path in kind.populations.values()), None)
