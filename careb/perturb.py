"""Ready-made perturbations for an `Audit`. Each function returns a list, so they combine with `+`."""

from typing import Any, get_args

from careb.core.errors import InputError, unknown
from careb.core.presentation import Presentation
from careb.scenario.definition import Scenario
from careb.scenario.wording import wordings_of
from careb.studies.arms import label
from careb.studies.audit import Perturbation

__all__ = ["design", "representation"]

_FIELDS = {
    "format": "persona",
    "hierarchy": "instructions",
    "framing": "wording",
    "context": "history",
    "sequencing": "option_order",
}


def representation(scenario: Scenario, *dimensions: str) -> list[Perturbation]:
    """Make a perturbation for every other way to present the society to a model.

    They leave the society as it is, so none is relevant to a claim: none should change the result.

    - "format" gives the persona as prose, bullets or a table.
    - "hierarchy" puts the rules in the system message, or first or last in the user's.
    - "framing" tries each of the world's wordings, and formal headings, which alone are no audit of framing.
    - "context" gives the history as a narrative or a table.
    - "sequencing" lists the options as given, reversed or shuffled.

    Args:
        scenario: The audit's baseline, whose own presentation is left out.
        *dimensions: Which of "format", "hierarchy", "framing", "context" and "sequencing" to vary. If none is named,
            all five.

    Returns:
        The perturbations.

    Example:
        >>> from careb import perturb
        >>> {one.dimension for one in perturb.representation(load_scenario("hamlet"), "format")}
        {'format'}
    """
    for dimension in dimensions:
        if dimension not in _FIELDS:
            raise unknown("representation dimension", dimension, _FIELDS)
    perturbations = []
    for dimension, field in _FIELDS.items():
        if dimensions and dimension not in dimensions:
            continue
        values = get_args(Presentation.model_fields[field].annotation)
        for value in wordings_of(scenario.world) if field == "wording" else values:
            if value != getattr(scenario.presentation, field):
                name = f"{field.replace('_', ' ')} {value}"
                perturbations.append(Perturbation(name, dimension, {f"presentation.{field}": value}, relevant=False))
    return perturbations


def design(dimension: str, /, *, relevant: bool, **settings: Any) -> list[Perturbation]:
    """Make a perturbation for each setting, or for each value where a setting is given a list.

    Args:
        dimension: What kind of choice they change, such as "memory" or "protocol". `Perturbation` lists them all.
        relevant: Whether they change the claim's context. If they do not, they should change nothing.
        **settings: The new value of each setting, or a list of values.

    Returns:
        The perturbations, each named for its setting and value.

    Example:
        >>> from careb import perturb
        >>> [one.name for one in perturb.design("memory", relevant=True, memory=[0, 5])]
        ['memory 0', 'memory 5']
    """
    if not settings:
        raise InputError('Name a setting to change, as in design("memory", relevant=True, memory=[0, 5]).')
    perturbations = []
    for key, given in settings.items():
        values = given if isinstance(given, list) else [given]
        perturbations += [
            Perturbation(_name(key, value), dimension, {key: value}, relevant=relevant) for value in values
        ]
    return perturbations


def _name(setting: str, value: Any) -> str:
    return f"{setting} {value if isinstance(value, str) else label(value)}"[:80].strip()
