"""What a run's calls came to."""

from careb.core.records import Record
from careb.engine.journal import recorded_dialects
from careb.store.format import ANSWERED
from careb.store.reader import RunFile

MAX_FAILURE_RATE = 0.1
"""By default, the share of replies that may be flawed before a finding is withheld."""
PROMPT_CUT = "the prompt may have been cut"
CUT = f"problem LIKE '{PROMPT_CUT}%'"
_CALL = "status != 'fallback'"
_COUNTS = {
    "total": _CALL,
    "repaired": "status = 'repaired'",
    "failed": "status IN ('invalid', 'error')",
    "invalid": "status = 'invalid'",
    "fallback": "status = 'fallback'",
    "inherited": f"inherited AND {_CALL}",
    "cut_prompts": CUT,
}
_TOKENS = ("input_tokens", "output_tokens", "reasoning_tokens")


class CallCounts(Record):
    """How many calls a run made, and how many of them ended in each way."""

    total: int
    repaired: int
    failed: int
    invalid: int
    fallback: int
    inherited: int
    cut_prompts: int


class Usage(Record):
    """One model's calls for one step. What the server did not report, or has no price, is None rather than zero."""

    model: str
    step: str
    output_mode: str | None
    calls: int
    input_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None
    cost: float | None
    cached_tokens: int | None
    priced_by: str | None


class Served(Record):
    """What a server said of the model that answered to a name, and in which rounds."""

    model: str
    served: str
    fingerprint: str
    calls: int
    first_round: int
    last_round: int


def call_counts(file: RunFile, own: bool = False) -> CallCounts:
    """With `own`, here and in `usage`, the calls that it took from another run are left out."""
    counts = ", ".join(f"COUNT(*) FILTER (WHERE {test})" for test in _COUNTS.values())
    [row] = file.query(f"SELECT {counts} FROM {file.calls_table()} WHERE NOT (inherited AND ?)", [own])
    return CallCounts(**dict(zip(_COUNTS, row, strict=True)))


def usage(file: RunFile, own: bool = False) -> list[Usage]:
    cost = f"CASE WHEN COUNT(*) FILTER (WHERE {ANSWERED} AND cost IS NULL) = 0 THEN TOTAL(cost) END"
    first, last = "MIN(NULLIF(priced_by, ''))", "MAX(priced_by)"  # A run may go on at another tier.
    priced_by = f"{first} || CASE WHEN {first} = {last} THEN '' ELSE '; ' || {last} END"
    sums = ", ".join(f"SUM({column})" for column in _TOKENS)
    rows = file.query(
        f"SELECT model, step, MAX(output_mode) FILTER (WHERE {ANSWERED}), COUNT(*), {sums}, {cost}, "
        f"SUM(cached_tokens), {priced_by} FROM {file.calls_table()} "
        f"WHERE {_CALL} AND NOT (inherited AND ?) "
        "GROUP BY model, step ORDER BY model, MIN(round * 1000000 + batch), MIN(rowid)",
        [own],
    )
    return [Usage(**dict(zip(Usage.__annotations__, row, strict=True))) for row in rows]


def served(file: RunFile) -> list[Served]:
    rows = file.query(
        f"SELECT model, served, fingerprint, COUNT(*), MIN(round), MAX(round) FROM {file.calls_table()} "
        f"WHERE {ANSWERED} AND served || fingerprint != '' GROUP BY 1, 2, 3 ORDER BY model, MIN(rowid)"
    )
    return [Served(**dict(zip(Served.__annotations__, row, strict=True))) for row in rows]


def adaptations(file: RunFile) -> list[str]:
    """How what was sent differs from the scenario's settings, as sentences."""
    return [f"{model} {text}." for model, dialect in recorded_dialects(file).items() for text in dialect.adaptations()]
