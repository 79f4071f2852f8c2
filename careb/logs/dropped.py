"""The count of rows left out, by reason."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from careb.logs.cells import Mask

OTHER_TABLES = "tables that are not part of a log"
"""The one reason that counts tables, not rows."""


def passing(checks: dict[str, Mask], dropped: Counter[str]) -> Mask:
    """The rows that pass every check. Each other row is counted under the first that it fails."""
    keep = np.ones_like(next(iter(checks.values())))
    for reason, passed in checks.items():
        dropped[reason] += int((keep & ~passed).sum())
        keep &= passed
    return keep


def reasons(dropped: Counter[str]) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in dropped.items() if count) or "nothing"


def warning(dropped: Mapping[str, int], used: int) -> str | None:
    """What to say first if most rows were left out."""
    rows = {reason: count for reason, count in dropped.items() if reason != OTHER_TABLES}
    lost = sum(rows.values())
    if lost <= used:
        return None
    chief = max(rows, key=lambda reason: rows[reason])
    return f"Most rows were left out: {lost:,} of {lost + used:,}, chiefly {chief}."
