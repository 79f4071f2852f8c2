"""A scenario: a world, its agents and how they think, and the copies that `set` and `at` make of it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field, field_validator, model_validator

from careb.cognition import BDI, Empathy, Ethics, Identity, LastRounds, Placebo, Recall, Retrieval
from careb.core.agent import Agent, Level, Name
from careb.core.errors import InputError, unknown
from careb.core.model import ModelChoice
from careb.core.module import Module
from careb.core.presentation import Presentation
from careb.core.settings import Settings, readings
from careb.core.templates import check_replacement
from careb.scenario.changes import Change, Intervention
from careb.scenario.fitted import checked_source, is_for, key_of, load_settings
from careb.scenario.respondents import lacks_survey, seated
from careb.scenario.wording import built_in_wording, check_replacements, check_subclass, wordings_of
from careb.worlds.base import World, default_population

if TYPE_CHECKING:
    from careb.cognition.graph import Graph

MAX_AGENTS = 100_000
MAX_ROUNDS = 1_000_000
MAX_CHANGES = 1_000
STANDARD: dict[str, Callable[[], Module]] = {"empathy": Empathy, "ethics": Ethics, "identity": Identity, "bdi": BDI}
RECALLS: dict[str, Callable[[], Recall]] = {"last-rounds": LastRounds, "retrieval": Retrieval}
ALIASES = {"ec": "empathy", "er": "ethics", "sim": "identity", "a-bdi": "bdi"}
_OWN = "the scenario"
_PARTS = ("world", "presentation", "recall")
# A world's own setting of one of these names keeps the name, and the scenario's is then scenario.NAME.
_YIELDING = (
    "templates",
    "wiring",
    "reflection",
    "recall",
    "resample",
    "schedule",
    "interventions",
    "newcomer_models",
    "fitted",
)
FIXED_AT_START = ("name", "agents", "rounds", "kinship", "kin_start", "kin_floor", "default_tie", "max_ties")
# Budgets, dry runs and the readers of a run must know these without playing it.
_FOR_FORKS = ("model", "judge", "modules", "wiring", "reflection")
S = TypeVar("S", bound=Settings)
C = TypeVar("C", bound="Scenario")


class Scenario(Settings):
    """All that a run depends on, apart from its seed. It never changes in place; its methods return copies.

    Attributes:
        name: What the run and its file are called.
        world: The rules of the society.
        agents: Its members. With those of `load_survey(..., draw=N)`, each seed draws its own.
        rounds: How many rounds are played.
        schedule: The changes that `at` has scheduled.
        modules: The steps of each agent's thinking, in the order in which they run. The four standard ones may be
            given by name, and are the default in a world that reflects.
        off: The modules that are switched off.
        wiring: A function that is given LangGraph's builder with the agent's nodes, and adds edges and nodes of its
            own. A node that it gives no way out keeps its usual one.
        reflection: With "one-call", modules that follow one another and have the same model answer together, in one
            call. That is cheaper, and another mind than the paper's.
        recall: Which memories come to mind: "last-rounds", "retrieval", or a `careb.cognition.Recall`.
        presentation: The form of prompts.
        templates: By key, texts that replace those which a model would read. `wording()` lists every key.
        model: Who answers: "rules", "random", or a language model.
        judge: A model that scores agents, in worlds that ask for one.
        newcomer_models: Whether an agent who joins may bring a model of its own. If false, it takes the scenario's.
        temperature: The model's sampling temperature. None leaves it to the provider.
        top_p: The model's nucleus sampling. None leaves it to the provider.
        max_tokens: The limit on a reply. None is 512, or as many more as the longest valid answer needs.
        resample: Another number draws other samples from the model, with the same people and the same other draws.
        kinship: Whether agents of one group are kin. False keeps groups as labels for measuring, and tells nobody.
        kin_start: The closeness of kin at the start, from 1 to 5.
        kin_floor: The closeness below which kin never fall.
        default_tie: The closeness of everyone else at the start.
        max_ties: How many ties an agent keeps. Beyond that, its faintest returns to the default.
        memory: How many earlier rounds an agent recalls, where it recalls the last rounds.
        max_events: How many events an agent holds in mind. Beyond that, it keeps what it did, what was aimed at it,
            and a sample of the rest.
        interventions: What a fork has forced, hidden, reseeded or changed of a newcomer. `Run.fork` sets it.
        fitted: What the rules were fitted to, and the values that this gave. `set(settings=FILE)` sets it.
        arguments: What `load_scenario` gave the file's `scenario` function, so that a replay can give it the same.

    Example:
        >>> from careb.worlds import Village
        >>> Scenario("pair", world=Village(), agents=[Agent("An"), Agent("Bo")], rounds=3)
        <Scenario 'pair': Village, 2 agents, 3 rounds>
    """

    __slots__ = ("_file",)  # See `file_of`. A slot is neither compared, described nor pickled.

    name: Name = Field(kw_only=False)
    world: World
    agents: Annotated[Sequence[Agent], AfterValidator(tuple)] = Field(min_length=1, max_length=MAX_AGENTS)
    rounds: int = Field(default=30, ge=1, le=MAX_ROUNDS)
    schedule: Annotated[Sequence[Change], AfterValidator(tuple)] = Field(default=(), max_length=MAX_CHANGES)
    modules: Annotated[Sequence[Module], AfterValidator(tuple)] = ()
    off: tuple[str, ...] = ()
    wiring: Callable[[Any], Any] | None = None
    reflection: Literal["per-module", "one-call"] = "per-module"
    recall: Recall = LastRounds()
    presentation: Presentation = Presentation()
    templates: dict[str, str] = {}

    model: ModelChoice = "rules"
    judge: ModelChoice | None = None
    newcomer_models: bool = True
    temperature: float | None = Field(default=0.7, ge=0, le=2)
    top_p: float | None = Field(default=0.9, gt=0, le=1)
    max_tokens: int | None = Field(default=None, ge=1)
    resample: int = Field(default=0, ge=0)

    kinship: bool = True
    kin_start: Level = 5
    kin_floor: Level = 3
    default_tie: Level = 3
    max_ties: int = Field(default=40, ge=1)
    memory: int = Field(default=2, ge=0)
    max_events: int = Field(default=100, ge=1)
    interventions: Annotated[Sequence[Intervention], AfterValidator(tuple)] = ()
    fitted: dict[str, Any] | None = None
    arguments: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _default_modules(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "modules" not in fields and getattr(fields.get("world"), "reflects", False):
            return {**fields, "modules": "all"}
        return fields

    @model_validator(mode="before")
    @classmethod
    def _default_population(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or not isinstance(world := fields.get("world"), World):
            return fields
        given = fields.get("fitted")
        if given is None or (isinstance(given, dict) and not is_for(checked_source(given), world)):
            return {**fields, "fitted": default_population(type(world))}
        return fields

    @field_validator("world", mode="before")
    @classmethod
    def _is_a_world(cls, world: Any) -> Any:
        if isinstance(world, type):
            raise InputError(f"The world is a class. Write world={world.__name__}(), with brackets.")
        return world

    @field_validator("recall", mode="before")
    @classmethod
    def _make_recall(cls, recall: Any) -> Any:
        if isinstance(recall, type):
            raise InputError(f"The recall is a class. Write recall={recall.__name__}(), with brackets.")
        if isinstance(recall, str) and recall not in RECALLS:
            raise unknown("recall", recall, RECALLS)
        return RECALLS[recall]() if isinstance(recall, str) else recall

    @field_validator("modules", mode="before")
    @classmethod
    def _make_modules(cls, modules: Any) -> Any:
        if isinstance(modules, str):
            modules = STANDARD if modules == "all" else [name.strip() for name in modules.split(",") if name.strip()]
        if not isinstance(modules, Iterable | None):
            return modules
        modules = list(modules or ())
        for module in modules:
            if isinstance(module, type):
                raise InputError(f"A module is a class. Write {module.__name__}(), with brackets.")
        return [STANDARD[_module_name(m, STANDARD)]() if isinstance(m, str) else m for m in modules]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = Counter(agent.name for agent in self.agents)
        for kind, counted in (("agents", names), ("modules", Counter(map(_checked_name, self.modules)))):
            for name, times in counted.items():
                if times > 1:
                    raise InputError(f"{times} {kind} are named {name!r}. Give each a name of its own.")
        for agent in self.agents:
            for other in agent.ties:
                if other == agent.name:
                    raise InputError(f"{agent.name} has a tie to itself. Remove it.")
                if other not in names:
                    raise unknown(f"agent in the ties of {agent.name}:", other, names)
            modules_off(self, agent)
        if self.model is None or isinstance(self.judge, str):
            raise InputError("A scenario's model is rules, random or a language model; a judge is a language model.")
        if late := [change.start for change in self.schedule if change.start > self.rounds]:
            raise InputError(
                f"A change at round {late[0]} would never happen, since the scenario ends with round {self.rounds}. "
                "Give it more rounds, or make the change earlier."
            )
        if not lacks_survey(self.agents):
            example = seated(self.agents, 1)  # Each run's own draw is checked as its job is made.
            self.world.check(example)
            for module in self.modules:
                module.check(example)
        for module in self.modules:
            check_subclass(module)
        check_subclass(self.world)
        if self.presentation.wording != "plain":
            known = wordings_of(self.world)
            if self.presentation.wording not in known:
                raise unknown(f"wording of {type(self.world).__name__}:", self.presentation.wording, known)
            self.wording()  # Refuses a wording whose keys or placeholders are wrong.
        if self.templates:
            # One translation serves every arm, also those that lack a standard module.
            absent = self._built_in_wording([*(make() for make in STANDARD.values()), Placebo(replaces="bdi")])
            check_replacements(self.templates, absent | self._built_in_wording(self.modules))
        if self.wiring is not None:
            from careb.cognition.graph import build

            build(self.modules, self.wiring)
        return self

    def graph(self) -> "Graph":
        """The compiled LangGraph that each agent runs. Its state is `careb.AgentState`.

        Example:
            >>> drawing = careb.load_scenario("hamlet").graph().get_graph().draw_mermaid()
            >>> "empathy --> ethics" in drawing
            True
        """
        from careb.cognition.graph import AgentGraph  # LangGraph loads slowly, and reading needs none.

        return AgentGraph(self.modules, self.wiring).compiled

    def wording(self) -> dict[str, str]:
        """Every template in force, by key: all the words that a model may read, apart from names and answers.

        Example:
            >>> careb.load_scenario("hamlet").wording()["frame.round"]
            'This is round {round}.'
        """
        return self._built_in_wording(self.modules) | self.templates

    def _built_in_wording(self, modules: Iterable[Module]) -> dict[str, str]:
        return built_in_wording(self.presentation.wording, self.world, modules)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some of the scenario's own fields changed, as in `replace(rounds=5)`."""
        return from_file(super().replace(**changes), file_of(self))

    def with_default_sampling(self, *, temperature: float | None = None, top_p: float | None = None) -> Self:
        """A copy with these values in place of careb's defaults, such as those of a paper.

        Like any default, they are left out for a model that cannot take them, and results say so. A value that is
        set in another way is sent, or else the run is refused.

        Args:
            temperature: The default temperature. None keeps the present one.
            top_p: The default for nucleus sampling. None keeps the present one.
        """
        values = {"temperature": temperature, "top_p": top_p}
        given = {name: value for name, value in values.items() if value is not None}
        copy = self.replace(**given)
        copy.model_fields_set.difference_update(given)
        return copy

    def without(self, *modules: str) -> Self:
        """A copy with modules switched off. They make no call, and nothing of them reaches a prompt or a rule.

        Args:
            *modules: Their names. The standard four are also "ec", "er", "sim" and "a-bdi".

        Example:
            >>> careb.load_scenario("hamlet").without("ER").off
            ('ethics',)
        """
        known = [module.name for module in self.modules]
        off = {_module_name(name, known) for name in (*self.off, *modules)}
        return self.replace(off=[name for name in known if name in off])

    def set(self, changes: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """A copy with settings or templates changed, as `--set` changes them.

        Args:
            changes: New values by key. A key is a setting of the scenario, its world or its presentation; or
                MODULE.SETTING or recall.SETTING; or the key of a template. Text is read as its setting needs.
                The key "settings" loads a file that `fit` wrote, or one of the world's `populations`.
            **more: The same, for keys that have no dot.

        Example:
            >>> kinder = careb.load_scenario("hamlet").set({"ethics.tolerance": 0.5}, sub_rounds=1)
            >>> kinder.world.sub_rounds
            1
        """
        changes = {**(changes or {}), **more}
        copy = _changed(self, changes)
        refuse_shadowed(copy, changes)
        return copy

    def at(
        self,
        round: int,
        changes: Mapping[str, Any] | None = None,
        /,
        *,
        until: int | None = None,
        announce: str = "",
        without: str | Iterable[str] = (),
        **more: Any,
    ) -> Self:
        """A copy in which some settings hold for some rounds. It can be an arm of a study.

        Args:
            round: The first round in which they hold.
            changes: New values by key, as `set` takes them. Where changes overlap, the one that began last holds.
            until: The last round in which they hold. Without it, they hold to the end.
            announce: What everyone is told as the first of those rounds begins.
            without: Modules that are off in those rounds.
            **more: The same as `changes`, for keys that have no dot.

        Example:
            >>> drought = careb.load_scenario("hamlet").at(3, until=4, announce="A drought.", productivity=0)
            >>> careb.run(drought).table("rounds")["output_A"].gt(0).tolist()
            [True, True, False, False, True]
        """

        off = (without,) if isinstance(without, str) else tuple(without)
        change = Change(start=round, until=until, announce=announce, without=off, values={**(changes or {}), **more})
        copy = self.replace(schedule=[*self.schedule, change])
        check_change(copy, change)
        return copy

    def __repr__(self) -> str:
        return f"<Scenario {self.name!r}: {type(self.world).__name__}, {len(self.agents)} agents, {self.rounds} rounds>"

    __str__ = __repr__


Stages = Mapping[int, Scenario]
"""The scenario in force from each round on. A run has one, from round 1; each fork adds another."""


def file_of(scenario: Scenario) -> Path | None:
    """The file from which it was loaded, before any changes, so that a sweep can give its function other arguments."""
    return getattr(scenario, "_file", None)


def from_file(scenario: S, file: Path | None) -> S:
    """The same scenario, with its file noted."""
    object.__setattr__(scenario, "_file", file)
    return scenario


def modules_off(scenario: Scenario, agent: Agent) -> frozenset[str]:
    """The modules that are off for one agent."""
    known = [module.name for module in scenario.modules]
    return frozenset(_module_name(name, known) for name in (*scenario.off, *agent.without))


def _module_name(name: str, known: Iterable[str]) -> str:
    spellings = {choice.lower(): choice for choice in known}
    spellings = {alias: full for alias, full in ALIASES.items() if full in spellings} | spellings
    if not isinstance(name, str) or name.lower() not in spellings:
        raise unknown("module", name, known)
    return spellings[name.lower()]


def _checked_name(module: Module) -> str:
    kind = type(module)
    for needed in ("name", "output", "prompt"):
        if not hasattr(kind, needed):
            raise InputError(f"The module {kind.__name__} needs a class attribute {needed!r}, with no annotation.")
    if not module.name.isidentifier() or module.name in ("act", "turns", "world", "presentation"):
        raise InputError(f"A module cannot be named {module.name!r}. Use another single word.")
    if not (isinstance(module.output, type) and issubclass(module.output, BaseModel)):
        raise InputError(f"The output of the module {module.name} should be a pydantic model class.")
    return module.name


def check_change(scenario: Scenario, change: Change) -> None:
    """Refuse one of the scenario's changes if it could not take effect."""
    refusal = f"The change at round {change.start} cannot set"
    rivals = [other for other in scenario.schedule if other.start == change.start and other is not change]
    taken = {place_of(scenario, key) for other in rivals for key in other.values}
    for key in change.values:
        part, field = place = place_of(scenario, key)
        frozen = part == "world" and type(scenario.world).model_fields[field].frozen
        if frozen or (
            part == "scenario" and field in (*FIXED_AT_START, "world", "arguments", "schedule", "interventions")
        ):
            raise InputError(f"{refusal} {key}, which is fixed when a run starts. Set it for the whole run.")
        if place == ("scenario", "off"):
            raise InputError(f"{refusal} {key}. Name the modules with without=[...].")
        if (part == "scenario" and field in _FOR_FORKS) or (field == "model" and part != "world"):
            raise InputError(f"{refusal} {key}. Fork the run at that round instead.")
        if place in taken:
            raise InputError(f"Two changes set {key} from round {change.start}. Keep one of them.")
        taken.add(place)
    in_force(scenario, change.start)


def refuse_shadowed(scenario: Scenario, keys: Iterable[str], first: int = 1) -> None:
    """Refuse a setting whose place the schedule takes in every round from `first` on."""
    for key in keys if scenario.schedule else ():
        place, free = place_of(scenario, key), first
        for change in sorted(scenario.schedule, key=lambda change: change.start):
            if change.holds_in(free) and any(place_of(scenario, other) == place for other in change.values):
                free = (change.until or scenario.rounds) + 1
                if free > scenario.rounds:
                    raise InputError(
                        f"Setting {key} would have no effect, since the scenario's scheduled changes set it in every "
                        f"round from {first} on. Give the value to the change, as in at({change.start}, {key}=VALUE), "
                        "or remove that change."
                    )


def in_force(scenario: Scenario, number: int) -> Scenario:
    """The scenario as it stands in one round. Where changes overlap, the one that began last holds."""
    if not scenario.schedule:
        return scenario
    changes = _holding(scenario, number)
    values = {place_of(scenario, key): (key, value) for change in changes for key, value in change.values.items()}
    plain = scenario.replace(schedule=()).set(dict(values.values()))
    return plain.without(*(module for change in changes for module in change.without))


def _holding(scenario: Scenario, number: int) -> list[Change]:
    return sorted((change for change in scenario.schedule if change.holds_in(number)), key=lambda change: change.start)


def _changed(scenario: C, changes: Mapping[str, Any]) -> C:
    """A copy of the scenario with these settings and templates."""
    if "settings" in changes:
        rest = {key: value for key, value in changes.items() if key != "settings"}
        return _with_file(_changed(scenario, rest), changes["settings"], rest)
    modules, parts = [module.name for module in scenario.modules], _parts(scenario)
    places = _places(scenario, parts)
    own: dict[str, Any] = {}
    of_parts: dict[str, dict[str, Any]] = {}
    not_own: dict[str, Any] = {}
    unplaced: dict[str, Any] = {}
    for key, value in changes.items():
        place = _place(places, key)
        if place and place[0] == _OWN:
            own[place[1]] = value
            continue
        not_own[key] = value
        if place:
            of_parts.setdefault(place[0], {})[place[1]] = value
        else:
            unplaced[key] = value

    if not_own and own.keys() & {*_PARTS, "modules"}:  # The other keys mean the new world, or the new modules.
        return _changed(_with(scenario, own), not_own)
    for part, fields in of_parts.items():
        parts[part] = _with(parts[part], fields)
        own |= {"modules": [parts[name] for name in modules]} if part in modules else {part: parts[part]}
    if "world" in of_parts and "agents" not in own:
        own["agents"] = own["world"].cast(scenario.agents)
    copy = _with(scenario, own)
    if not unplaced:
        return copy
    short = [key for key in places if not key.startswith(("scenario.", "world.", "presentation."))]
    return _reworded(copy, unplaced, short)


def _with_file(scenario: C, file: Any, kept: Iterable[str]) -> C:
    """A copy with the settings of a file, apart from those that were given beside it."""
    source = load_settings(file, scenario.world, scenario.modules)
    places = {place_of(scenario, key) for key in kept}
    values = {key_of(name): value for name, value in source["settings"].items()}
    values = {key: value for key, value in values.items() if tuple(key.split(".")) not in places}
    return _changed(scenario, values | ({"scenario.fitted": source} if source["fitted_to"] else {}))


def value_of(scenario: Scenario, key: str) -> Any:
    """What a key of `Scenario.set` stands at. Raises `KeyError` if this scenario has no such setting or template."""
    parts = _parts(scenario)
    if place := _place(_places(scenario, parts), key):
        return getattr(scenario if place[0] == _OWN else parts[place[0]], place[1])
    return scenario.wording()[key]


def place_of(scenario: Scenario, key: str) -> tuple[str, str]:
    """The part and the field that a key means, however it is spelt. Any other key is taken for a template's."""
    part, field = _place(_places(scenario, _parts(scenario)), key) or ("templates", key)
    return "scenario" if part == _OWN else part, field


def _parts(scenario: Scenario) -> dict[str, Settings]:
    return {part: getattr(scenario, part) for part in _PARTS} | {module.name: module for module in scenario.modules}


def _place(places: Mapping[str, tuple[str, str]], key: str) -> tuple[str, str] | None:
    head, dot, tail = key.partition(".")
    return places.get(key) or (places.get(f"{ALIASES.get(head.lower(), head.lower())}.{tail}") if dot else None)


def _places(scenario: Scenario, parts: Mapping[str, Settings]) -> dict[str, tuple[str, str]]:
    """For each key that names a setting, the part and the field that it means."""
    places: dict[str, tuple[str, str]] = {}
    for part in ("world", "presentation"):
        for field in type(parts[part]).model_fields:
            places.setdefault(field, (part, field))
    for field in type(scenario).model_fields:
        places[f"scenario.{field}"] = (_OWN, field)
        if field not in places or field not in _YIELDING:
            places[field] = (_OWN, field)
    for part, settings in parts.items():
        places |= {f"{part}.{field}": (part, field) for field in type(settings).model_fields}
    return places


def _reworded(scenario: C, texts: Mapping[str, Any], settings: list[str]) -> C:
    """A copy with these templates. A key that is no template's was most likely meant as one of `settings`."""
    known = scenario.wording()
    for key, text in texts.items():
        if key == "seed":
            raise InputError(
                "The seed belongs to a run, not to its scenario. Use --seed N or run(..., seed=N) for one run, "
                "and --seeds COUNT or seeds=[...] for a study or an audit."
            )
        if key not in known:
            section = key.partition(".")[0] + "."
            raise unknown("setting", key, [*(name for name in known if name.startswith(section)), *settings])
        if not isinstance(text, str):
            raise InputError(f"The template {key} is {text!r:.60}. Give text.")
        check_replacement(key, text, known[key])
    return scenario.replace(templates={**scenario.templates, **texts})


def _with(target: S, changes: Mapping[str, Any]) -> S:
    """Apply the changes together, reading each piece of text as its field can take it."""
    return target.replace(**{key: _read(target, key, value) for key, value in changes.items()})


def _read(target: Settings, key: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    errors = []
    for reading in readings(value):
        try:
            target.replace(**{key: reading})
        except InputError as error:
            errors.append((reading, error))
        else:
            return reading
    raise next((error for reading, error in errors if isinstance(reading, int | float)), errors[0][1])
