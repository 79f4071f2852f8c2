"""Ready-made arms for a `Study`. Each function returns a dict, so they combine with `|`."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from careb.cognition import Placebo
from careb.core.errors import InputError, unknown
from careb.scenario.definition import STANDARD, Scenario
from careb.studies.study import Cell, label

__all__ = ["controls", "factorial", "leave_one_out", "placebo"]


def leave_one_out(scenario: Scenario, *modules: str) -> dict[str, Scenario]:
    """An arm without each of these modules, or without each that is on."""
    names = modules or [module.name for module in scenario.modules if module.name not in scenario.off]
    return {f"no {name}": scenario.without(name) for name in names}


def factorial(
    scenario: Scenario, factors: Mapping[str, Iterable[Any]] | None = None, /, **more: Iterable[Any]
) -> dict[str, Cell]:
    """An arm for each combination of levels. A factor is a setting, or a module with the levels True and False.

    The study then also reports each factor's main effect, and the interactions of two-level factors.
    """
    modules = {module.name for module in scenario.modules}
    levels = {name: _levels(name, given, name in modules) for name, given in {**(factors or {}), **more}.items()}
    arms = {}
    for combination in product(*levels.values()):
        chosen = dict(zip(levels, combination, strict=True))
        switches = {name: on for name, on in chosen.items() if name in modules}
        arm = scenario.set({name: value for name, value in chosen.items() if name not in switches})
        off = [name for name in arm.off if name not in switches] + [name for name, on in switches.items() if not on]
        labels = {name: label(value) for name, value in chosen.items()}
        labels |= {name: "on" if on else "off" for name, on in switches.items()}
        title = ", ".join(f"{name} {level}" for name, level in labels.items())
        arms[title] = Cell(arm.replace(off=()).without(*off), labels)
    return arms


def controls(scenario: Scenario, *names: str) -> dict[str, Scenario]:
    """`random` (would any behaviour give this?) and `no-kin` (was the clan put in by hand?); both if none is named."""
    unscripted = [agent.replace(model=None, policy=None) for agent in scenario.agents]
    modules = [module.replace(model=None) for module in scenario.modules]
    made = {
        "random": scenario.replace(model="random", agents=unscripted, modules=modules),
        "no-kin": scenario.replace(kinship=False, agents=[agent.replace(ties={}) for agent in scenario.agents]),
    }
    for name in names:
        if name not in made:
            raise unknown("control", name, made)
    return {name: made[name] for name in names or made}


def placebo(scenario: Scenario, module: str) -> dict[str, Scenario]:
    """Is it the module, or just more tokens? For model runs: the module gives way to descriptions of scenery."""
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
