"""What a run's calls came to."""

from typing import Any

from careb.store.format import ANSWERED
from careb.store.reader import RunFile

_CALL = "status != 'fallback'"
_COUNTS = {
    "total": _CALL,
    "repaired": "status = 'repaired'",
    "failed": "status IN ('invalid', 'error')",
    "invalid": "status = 'invalid'",
    "fallback": "status = 'fallback'",
    "inherited": f"inherited AND {_CALL}",
    "cut_prompts": "problem LIKE 'the prompt may have been cut%'",
}
_TOKENS = ("input_tokens", "output_tokens", "reasoning_tokens")


def call_counts(file: RunFile) -> dict[str, int]:
    [row] = file.query(f"SELECT {', '.join(f'COUNT(*) FILTER (WHERE {test})' for test in _COUNTS.values())} FROM calls")
    return dict(zip(_COUNTS, row, strict=True))


def usage(file: RunFile) -> list[dict[str, Any]]:
    """By model and step. What the server did not report, or has no price, is None rather than zero."""
    cost = f"CASE WHEN COUNT(*) FILTER (WHERE {ANSWERED} AND cost IS NULL) = 0 THEN TOTAL(cost) END"
    sums = ", ".join(f"SUM({column})" for column in _TOKENS)
    rows = file.query(
        f"SELECT model, step, MAX(output_mode) FILTER (WHERE {ANSWERED}), COUNT(*), {sums}, {cost} "
        f"FROM calls WHERE {_CALL} GROUP BY model, step ORDER BY model, MIN(round * 1000000 + batch), MIN(rowid)"
    )
    return [dict(zip(("model", "step", "output_mode", "calls", *_TOKENS, "cost"), row, strict=True)) for row in rows]
