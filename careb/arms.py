"""Ready-made arms for a `Study`. Each function returns a dict, so they combine with `|`."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import product
from math import isfinite
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from careb.cognition import Placebo
from careb.core.errors import InputError, explain, unknown
from careb.scenario.definition import STANDARD, Scenario
from careb.scenario.files import load_written
from careb.scenario.remaking import remade
from careb.studies.arms import Cell, Point, label, level_label
from careb.studies.summary import RunRow

__all__ = ["controls", "factorial", "leave_one_out", "placebo", "sweep"]

Source = Scenario | Callable[..., Scenario] | str | Path
MAX_POINTS = 1_000


def leave_one_out(scenario: Scenario, *modules: str) -> dict[str, Scenario]:
    """Make an arm without each module in turn.

    Args:
        scenario: The study's baseline.
        *modules: The names of the modules to switch off. If none is named, each that is on.

    Returns:
        The arms, each named "no MODULE".

    Example:
        >>> from careb import arms
        >>> list(arms.leave_one_out(load_scenario("hamlet"), "empathy", "ethics"))
        ['no empathy', 'no ethics']
    """
    names = modules or [module.name for module in scenario.modules if module.name not in scenario.off]
    return {f"no {name}": scenario.without(name) for name in names}


def factorial(
    scenario: Scenario, factors: Mapping[str, Iterable[Any]] | None = None, /, **more: Iterable[Any]
) -> dict[str, Cell]:
    """Make an arm for each combination of levels.

    A factor is a setting, or a module with the levels True and False. The study then also reports each factor's main
    effect, and the interactions of two-level factors.

    Args:
        scenario: The study's baseline.
        factors: The levels of each factor, as a dict, for names such as "world.skills" that cannot be keywords.
        **more: The levels of further factors.

    Returns:
        The arms, each named for its levels.

    Example:
        >>> from careb import arms
        >>> list(arms.factorial(load_scenario("hamlet"), ethics=[True, False], memory=[1, 5]))
        ['ethics on, memory 1', 'ethics on, memory 5', 'ethics off, memory 1', 'ethics off, memory 5']
    """
    modules = {module.name for module in scenario.modules}
    levels = {name: _levels(name, given, name in modules) for name, given in {**(factors or {}), **more}.items()}
    arms = {}
    for combination in product(*levels.values()):
        chosen = dict(zip(levels, combination, strict=True))
        labels = {name: label(value) for name, value in chosen.items()}
        labels |= {name: "on" if on else "off" for name, on in chosen.items() if name in modules}
        title = ", ".join(f"{name} {level}" for name, level in labels.items())
        arms[title] = Cell(_with_levels(scenario, chosen), labels)
    return arms


def sweep(scenario: Source, values: Mapping[str, Any] | None = None, /, **more: Any) -> dict[str, Point]:
    """Make arms along a number. The study then draws each primary metric as a response curve, with intervals.

    A second keyword gives a curve for each of its values, which may also be text, or True and False for a module.
    A point that equals the baseline runs once, under the baseline's name. A sweep has up to 1,000 points, and a stored
    one may gain more. A curve averages over any blocks, and `tables/curves.csv` holds its numbers. A metric whose
    values all lie from 0 to 1 is taken for a share, whose interval stays in that range.

    Args:
        scenario: A `Scenario`, a function that makes one, a file or a built-in name. To sweep an argument of a loaded
            scenario, its file is executed again, and what you have changed since is kept.
        values: The values by key, as a dict, for keys such as "ethics.tolerance" that cannot be keywords. A key is an
            argument of the scenario's function, or else a key of `Scenario.set`.
        **more: The values of further keys. There are one or two keys in all.

    Returns:
        The arms, each named for its values.

    Example:
        >>> from careb import arms
        >>> list(arms.sweep("town", memory=[1, 5], size=[6, 12]))
        ['memory 1, size 6', 'memory 5, size 6', 'memory 1, size 12', 'memory 5, size 12']
    """
    if not isinstance(values, Mapping | None):
        raise InputError("A sweep takes its values by name, as in sweep(scenario, productivity=[0.5, 1, 2]).")
    if twice := more.keys() & (values or {}).keys():
        raise InputError(f"The sweep is given {min(twice)} twice. Keep one.")
    swept = _swept_values({**(values or {}), **more})
    arms = {}
    for combination in product(*reversed(swept.values())):
        chosen = dict(zip(swept, reversed(combination), strict=True))
        title = ", ".join(f"{key} {level_label(value)}" for key, value in chosen.items())
        try:
            arms[title] = Point(_scenario_at(scenario, chosen), chosen)
        except InputError as error:
            raise InputError(f"In the sweep, at {title}: {error}") from error
    return arms


def controls(scenario: Scenario, *names: str) -> dict[str, Scenario]:
    """Make the arms that answer a reviewer's first questions.

    In "random" every answer is drawn at random. In "no-kin" there is no kinship, and nobody starts with a tie. In
    "same" the model gives other samples, which shows its own noise. In "deaf" nothing that others say or propose
    reaches an agent, and in "hermits" everyone works alone. Only a world with `control_settings` has these last two.

    Args:
        scenario: The study's baseline.
        *names: Which of them to make. If none is named, "random" and "no-kin".

    Returns:
        The arms, by those names.

    Example:
        >>> from careb import arms
        >>> list(arms.controls(load_scenario("hamlet")))
        ['random', 'no-kin']
    """
    unscripted = [agent.replace(model=None, policy=None) for agent in scenario.agents]
    modules = [module.replace(model=None) for module in scenario.modules]
    made = {
        "random": scenario.replace(model="random", agents=unscripted, modules=modules),
        "no-kin": scenario.replace(kinship=False, agents=[agent.replace(ties={}) for agent in scenario.agents]),
    }
    made["same"] = scenario.replace(resample=scenario.resample + 1)
    of_world = scenario.world.control_settings
    for name in names:
        if name in of_world:
            made[name] = scenario.replace(world=scenario.world.replace(**of_world[name]))
        elif name in ("deaf", "hermits"):
            raise InputError(
                f"{type(scenario.world).__name__} does not say how to make the control {name!r}. Give it "
                f"control_settings = {{{name!r}: {{SETTING: VALUE}}}}, or write that arm yourself."
            )
        elif name not in made:
            raise unknown("control", name, [*made, *of_world])
    return {name: made[name] for name in names or ("random", "no-kin")}


def placebo(scenario: Scenario, module: str) -> dict[str, Scenario]:
    """Make an arm in which a module gives way to descriptions of scenery.

    It tells a module's effect from that of merely reading and writing more tokens, so it is for runs on a model.

    Args:
        scenario: The study's baseline.
        module: The name of the built-in module to replace.

    Returns:
        One arm, named "placebo MODULE".

    Example:
        >>> from careb import arms
        >>> list(arms.placebo(load_scenario("hamlet"), "empathy"))
        ['placebo empathy']
    """
    [name] = scenario.replace(off=()).without(module).off
    if name not in STANDARD:
        raise unknown("module for a placebo:", name, STANDARD)
    modules = [
        Placebo.model_validate({"replaces": name, "model": m.model}) if m.name == name else m for m in scenario.modules
    ]
    return {f"placebo {name}": scenario.replace(modules=modules)}


def _levels(factor: str, given: Any, is_module: bool) -> list[Any]:
    levels = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    different = len(set(map(label, levels))) == len(levels) >= 2
    if not different or (is_module and levels not in ([True, False], [False, True])):
        example = "[True, False]" if is_module else "[1, 2]"
        raise InputError(f"The factor {factor} needs two or more different levels, as in {factor}={example}.")
    return levels


def _swept_values(given: Mapping[str, Any]) -> dict[str, list[Any]]:
    """By key, its values: first the numbers along the curve, rising, and then those that each get a curve."""
    if not 1 <= len(given) <= 2:
        raise InputError(
            f"A sweep takes one keyword, or two for a curve at each value of the second, and was given {len(given)}. "
            "Write, say, sweep(scenario, productivity=[0.5, 1, 2]), and fix any other setting in the scenario."
        )
    (along, numbers), *series = given.items()
    values: dict[str, list[Any]] = {along: sorted(_number(along, value) for value in _listed(along, numbers))}
    if len(values[along]) < 2:
        raise InputError(f"A curve needs two or more values of {along}, as in {along}=[1, 2].")
    for key, levels in series:
        values[key] = [one if isinstance(one, str | bool) else _number(key, one) for one in _listed(key, levels)]
    points = 1
    for key, listed in values.items():
        if key in RunRow.__annotations__:
            raise InputError(
                f"The results have a column {key!r} of their own, so it cannot be swept. "
                f"Write a world's setting as 'world.{key}', or rename the function's argument."
            )
        if (points := points * len(listed)) > MAX_POINTS:
            raise InputError(f"The sweep has over {MAX_POINTS:,} points. Give fewer values of {key}.")
        if repeated := [one for one, times in Counter(map(label, listed)).items() if times > 1]:
            raise InputError(f"The sweep has {key} {repeated[0]} more than once, to six digits. Keep one.")
    return values


def _scenario_at(source: Source, values: Mapping[str, Any]) -> Scenario:
    """As in `load_scenario`, the values fill the arguments of the scenario's function first."""
    if isinstance(source, Scenario):
        made, rest = remade(source, values, _with_levels)
    elif isinstance(source, str | Path):
        made, rest = load_written(source, values)
    elif callable(source):
        made, rest = _called(source, values)
    else:
        raise InputError(f"Sweep a Scenario, its function, its file or a built-in name, not a {type(source).__name__}.")
    return _with_levels(made, rest)


def _listed(key: str, given: Any) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not listed or isinstance(given, Mapping):
        raise InputError(f"The sweep needs a list of values of {key}, as in {key}=[1, 2].")
    return sorted(listed, key=str) if isinstance(given, set | frozenset) else listed


def _number(key: str, value: Any) -> float:
    number = value
    if isinstance(value, str):  # As `--set` gives a list to a study's function.
        with suppress(ValueError):
            number = float(value)
            number = int(value)
    if isinstance(number, bool) or not isinstance(number, Real | Decimal):
        raise InputError(
            f"A sweep runs along numbers, and {key} has {value!r:.60}. Give text or True and False as its second "
            "keyword, for a curve each, or use arms.factorial."
        )
    if isinstance(number, Integral):
        return int(number)
    if not isfinite(number):
        raise InputError(f"The sweep has {key} {value}. Give finite numbers.")
    return float(f"{float(number):.12g}")  # So that 3 * 0.1 is the 0.3 of a baseline.


def _called(function: Callable[..., Any], values: Mapping[str, Any]) -> tuple[Scenario, dict[str, Any]]:
    parameters = inspect.signature(function).parameters
    arguments = {key: value for key, value in values.items() if key in parameters}
    try:
        made = function(**arguments)
    except Exception as error:
        raise InputError(f"The scenario's function failed: {explain(error)}") from error
    if not isinstance(made, Scenario):
        raise InputError(f"The swept function gives a {type(made).__name__}. Make it return a Scenario.")
    if arguments and getattr(function, "__name__", "") == "scenario":  # So that one run replays from that file.
        made = made.replace(arguments=arguments)
    return made, {key: value for key, value in values.items() if key not in arguments}


def _with_levels(scenario: Scenario, levels: Mapping[str, Any]) -> Scenario:
    """A copy with these settings, and with modules switched on or off by their names."""
    modules = {module.name for module in scenario.modules}
    switches = {name: on for name, on in levels.items() if name in modules}
    for name, on in switches.items():
        if on not in (True, False):
            raise InputError(
                f"{name} is a module, so it is True or False. Write one of its settings as {name}.SETTING."
            )
    arm = scenario.set({name: value for name, value in levels.items() if name not in switches})
    off = [name for name in arm.off if name not in switches] + [name for name, on in switches.items() if not on]
    return arm.replace(off=()).without(*off)
