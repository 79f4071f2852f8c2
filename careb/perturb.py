"""Ready-made perturbations for an `Audit`. Each function returns a list, so they combine with `+`."""

from typing import Any, get_args

from careb.core.errors import InputError, unknown
from careb.core.presentation import Presentation
from careb.scenario.definition import Scenario
from careb.studies.audit import Perturbation
from careb.studies.study import label

__all__ = ["design", "representation"]

_FIELDS = {
    "format": "persona",
    "hierarchy": "instructions",
    "framing": "wording",
    "context": "history",
    "sequencing": "option_order",
}


def representation(scenario: Scenario, *dimensions: str) -> list[Perturbation]:
    """Every other presentation in these dimensions, or in all five. They keep every fact, so none is relevant."""
    for dimension in dimensions:
        if dimension not in _FIELDS:
            raise unknown("representation dimension", dimension, _FIELDS)
    return [
        Perturbation(f"{field.replace('_', ' ')} {value}", dimension, {f"presentation.{field}": value}, relevant=False)
        for dimension, field in _FIELDS.items()
        if dimension in dimensions or not dimensions
        for value in get_args(Presentation.model_fields[field].annotation)
        if value != getattr(scenario.presentation, field)
    ]


def design(dimension: str, /, *, relevant: bool, **settings: Any) -> list[Perturbation]:
    """One perturbation for each setting, or for each value where a setting is given a list."""
    if not settings:
        raise InputError('Name a setting to change, as in design("memory", relevant=True, memory=[0, 5]).')
    return [
        Perturbation(_name(key, value), dimension, {key: value}, relevant=relevant)
        for key, values in settings.items()
        for value in (values if isinstance(values, list) else [values])
    ]


def _name(setting: str, value: Any) -> str:
    return f"{setting} {value if isinstance(value, str) else label(value)}"[:80].strip()
