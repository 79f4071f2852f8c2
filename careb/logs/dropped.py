"""The count of rows left out, by reason."""

from collections import Counter

import numpy as np

from careb.logs.cells import Mask


def passing(checks: dict[str, Mask], dropped: Counter[str]) -> Mask:
    """The rows that pass every check. Each other row is counted under the first that it fails."""
    keep = np.ones_like(next(iter(checks.values())))
    for reason, passed in checks.items():
        dropped[reason] += int((keep & ~passed).sum())
        keep &= passed
    return keep


def reasons(dropped: Counter[str]) -> str:
    return "; ".join(f"{reason}: {count:,}" for reason, count in dropped.items() if count) or "nothing"
