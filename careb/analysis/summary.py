"""What an analysis found, as plain data."""

from math import isfinite
from typing import Any

import numpy as np

from careb.core.records import Record

Measures = dict[str, Any]
"""Nested by measure. A missing value is None, beside a `reason`."""


class AnalysisSummary(Record):
    """Every measure of one source. It is what `careb analyze --json` prints.

    A part that the source or the options do not give has no key, and is None as an attribute.

    Attributes:
        name: What was analysed.
        agents: How many agents there are.
        interactions: How many interactions there are.
        pairs: How many ordered pairs interacted.
        bin: The width of a bin of time, or None if there are no times.
        bins: How many bins there are.
        empty_bins: How many of them hold no interaction.
        state: The measure that stands for an agent's state.
        dropped: By reason, how many rows of a log were left out.
        warning: None, unless those are most of the rows.
        notes: How a log was read.
    """

    name: str
    agents: int
    interactions: int
    pairs: int
    bin: str | None
    bins: int
    empty_bins: int
    state: str
    dropped: dict[str, int]
    warning: str | None
    notes: list[str]

    @property
    def mass(self) -> Measures | None:
        """The priors `p1` to `p4`, and the metrics of the whole `graph`. A study has `arms` instead."""
        return self.get("mass")

    @property
    def arms(self) -> list[Measures] | None:
        """For a study, a row for each arm."""
        return self.get("arms")

    @property
    def summary(self) -> Measures | None:
        """A platform's figures, where there are posts."""
        return self.get("summary")

    @property
    def text(self) -> Measures | None:
        """How the texts were sampled, embedded and judged."""
        return self.get("text")

    @property
    def intent(self) -> Measures | None:
        """The measures of intent in the texts."""
        return self.get("intent")

    @property
    def norms(self) -> Measures | None:
        """The measures of norms in the texts."""
        return self.get("norms")

    @property
    def incentives(self) -> Measures | None:
        """The measures of incentives in the texts."""
        return self.get("incentives")

    @property
    def emotion(self) -> Measures | None:
        """The measures of emotion in the texts."""
        return self.get("emotion")

    @property
    def beside(self) -> "AnalysisSummary | None":
        """The summary of the source that was set beside this one."""
        return self.get("beside")


def plain(value: Any) -> Any:
    """What strict JSON can hold."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not isfinite(value) else value
