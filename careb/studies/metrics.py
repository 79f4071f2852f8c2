"""A study's metrics: their names, and their values in one run."""

from collections.abc import Callable, Mapping, Sequence
from math import inf, isclose, isfinite
from typing import Any

from careb.core.errors import InputError, explain
from careb.runs.asking.inquiry import refusing_calls
from careb.runs.asking.polls import MeasuredFile
from careb.runs.asking.question import Poll, Question
from careb.runs.run import Run, catalogue_of
from careb.runs.usage import call_counts
from careb.studies.folder import CENSORED, Outcome
from careb.studies.tally import tallied

_UNBUDGETED = (
    "It asks a model, which the study's budget would not cover. "
    'Give the question itself as the metric, as in metrics={"trust": Question(..., scale=(1, 5))}.'
)


def named_metrics(metrics: Sequence[Any]) -> list[tuple[str, Callable[..., Any] | Poll | None]]:
    named: list[tuple[str, Callable[..., Any] | Poll | None]] = []
    for metric in metrics:
        match metric:
            case str():
                named.append((metric, None))
            case (str() as name, function) if callable(function):
                named.append((name, function))
            case (str() as name, Question() | Poll() as asked):
                named.append((name, _poll(name, asked)))
            case Question(name=name) | Poll(question=Question(name=name)):
                named.append((name, _poll(name, metric)))
            case _ if callable(metric) and getattr(metric, "__name__", "<").isidentifier():
                named.append((metric.__name__, metric))
            case _:
                raise InputError(
                    "A metric is a name, a Question or a named function of a run. "
                    'Name a lambda as ("size", lambda run: ...).'
                )
    return named


def _poll(name: str, asked: Question | Poll) -> Poll:
    if not name:
        raise InputError('A question that is a metric needs a name, as in metrics={"trust": Question(...)}.')
    poll = asked if isinstance(asked, Poll) else asked.mean()
    return poll.replace(question=poll.question.replace(name=name))


def outcome_of(result: Run) -> Outcome:
    """Of a complete run in a study's folder, with every metric that careb knows."""
    assert result.path is not None
    outcome = Outcome(
        status="complete",
        digest=result.digest,
        calls=call_counts(MeasuredFile(result.path)),
        metrics={name: found.value for name, found in catalogue_of(result).measures(everything=True).items()},
    )
    return tallied(outcome, catalogue_of(result).tables.file)


def evaluate(name: str, function: Callable[..., Any], result: Run) -> dict[str, float | None]:
    """The function's value by its name. Infinity is an event that never came, which is censored at the last round.

    That is the last round planned. A society that ended early never sees the event, and must not cut the others off.
    """
    try:
        with refusing_calls(_UNBUDGETED):
            value = function(result)
        number = None if value is None else float(value)
    except Exception as error:
        if error.args == (_UNBUDGETED,):
            raise InputError(f"The metric {name} cannot be a function. {_UNBUDGETED}") from None
        raise InputError(f"The metric {name} should give a number or None, but raised {explain(error)}") from error
    if number == inf:
        return {name: None, name + CENSORED: float(catalogue_of(result).tables.scenario["rounds"])}
    return {name: number if number is not None and isfinite(number) else None}


def evaluate_all(functions: Mapping[str, Callable[..., Any]], result: Run) -> dict[str, float | None]:
    values: dict[str, float | None] = {}
    for name, function in functions.items():
        values |= evaluate(name, function, result)
    return values


def same_value(a: float | None, b: float | None) -> bool:
    return a == b or (a is not None and b is not None and isclose(a, b, rel_tol=1e-6, abs_tol=1e-9))
