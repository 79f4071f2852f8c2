"""The wording of a trace. The four CAREB modules have their own; any other output is told as an outline."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from rich.cells import cell_len

from careb.core.text import inline, outline, quoted
from careb.store.format import EventRow, TieRow

_VERDICTS = {"approbatory": "Praised", "restorative": "Wanted to correct", "repressive": "Condemned"}


def event(row: EventRow, own: bool) -> str:
    return f"{'>' if own else ' '} {row.actor} {row.text}{f': {quoted(row.quote)}' if row.quote else ''}"


def tie(row: TieRow) -> str:
    return (
        f"{'Drew closer to' if row.after > row.before else 'Drew away from'} {row.other}: {row.before} -> {row.after}"
    )


def measures(values: dict[str, Any]) -> Iterator[str]:
    """Measures that share a prefix, such as labour_A and labour_B, share a line."""
    prefixes = [name.partition("_")[0] for name in values]
    grouped: dict[str, Any] = {}
    for (name, value), prefix in zip(values.items(), prefixes, strict=True):
        if prefixes.count(prefix) > 1 and prefix not in values:
            grouped.setdefault(prefix, {})[name.partition("_")[2]] = value
        else:
            grouped[name] = value
    return outline(grouped)


def module(step: dict[str, Any], title: str) -> tuple[str, list[str]]:
    heading, tell = _TELLERS.get(step["step"], (title, outline))
    if step["output"] is None:
        return heading, ["Switched off." if step["mode"] == "off" else "Nothing to think about this round."]
    with suppress(KeyError, TypeError, AttributeError):  # A user's module may take a standard one's name.
        return heading, list(tell(step["output"]))
    return title, list(outline(step["output"]))


def _felt(output: dict[str, Any]) -> Iterator[str]:
    ratings = output["ratings"]
    width, scales = max(map(cell_len, ratings)), list(next(iter(ratings.values())))
    yield " " * width + "".join(f"  {scale}" for scale in scales)
    for action, rating in ratings.items():
        cells = "".join(f"  {rating[scale]:^{len(scale)}}" for scale in scales)
        yield f"{action}{' ' * (width - cell_len(action))}{cells}".rstrip()


def _judged(output: dict[str, Any]) -> Iterator[str]:
    for other, judgment in output["judgments"].items():
        yield f"{_VERDICTS[judgment['verdict']]} {other} ({judgment['verdict']}): {quoted(judgment['reason'])}"


def _related(output: dict[str, Any]) -> Iterator[str]:
    yield f"Because: {quoted(output['reason'])}"
    yield f"Levels given: {inline(output['levels'])}"


def _intended(output: dict[str, Any]) -> Iterator[str]:
    intention = output["intention"]
    yield f"Believed: {quoted(output['beliefs'])}"
    yield f"Desired: {inline(output['desires'])}"
    yield f"Meant to {' '.join(filter(None, [intention['how'], intention['whom']]))}: {quoted(intention['why'])}"


_TELLERS: dict[str, tuple[str, Callable[[dict[str, Any]], Iterator[str]]]] = {
    "empathy": ("Felt", _felt),
    "ethics": ("Judged", _judged),
    "identity": ("Ties", _related),
    "bdi": ("Intended", _intended),
}
