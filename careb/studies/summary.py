"""What a study shows, as plain data. Each record is a dict, and is what `--json` prints."""

from typing import Any

from careb.core.records import Record
from careb.validation.free_play import Comparison

REPRESENTATION = {
    "format": "format",
    "hierarchy": "instruction hierarchy",
    "framing": "linguistic framing",
    "context": "context representation",
    "sequencing": "interaction sequencing",
}
DESIGN = {
    "model": "model substrate",
    "agents": "agent specification",
    "cognition": "internal state and cognition",
    "memory": "memory and temporality",
    "protocol": "interaction protocol",
    "intervention": "intervention design",
    "environment": "environment structure",
    "population": "population and scale",
}
DIMENSIONS = REPRESENTATION | DESIGN
BASELINE = "baseline"


class PairedEstimate(Record):
    """A mean over `n` pairs, with its 95% interval and two-sided tests. What so few pairs cannot give is None."""

    n: int
    dropped: int
    mean: float | None
    low: float | None
    high: float | None
    p: float | None
    p_sign: float | None
    sd: float | None


class Contrast(PairedEstimate):
    """One contrast in one metric, beside the control's mean. Within a block, its level is a further key."""

    arm: str
    metric: str
    control: float | None
    cut_off_at: float | None
    """For a time to an event that did not always come, the time at which every run is cut off."""
    failed_calls: int
    fallbacks: int
    reason: str
    """Why nothing should be concluded from it, or "" if its runs are sound."""


class PrimaryContrast(Contrast):
    """A registered contrast, whose verdict is "higher", "lower", "equivalent", "unclear" or "withheld"."""

    p_holm: float | None
    verdict: str
    set_aside: float
    """The verdict is about the mean without this share of all possible seeds, those that go most against it."""


class CurvePoint(Record):
    """One arm of a sweep in one primary metric: its mean over `n` seeds, with the 95% interval."""

    metric: str
    along: str
    x: float
    by: str | None
    series: bool | float | str | None
    """The value of `by`, which says on which curve it lies."""
    arm: str
    mean: float | None
    low: float | None
    high: float | None
    n: int
    dropped: int
    cut_off_at: float | None
    withheld: bool
    reason: str


class ArmRow(Record):
    """One arm's runs, calls and failures. Its verdicts are `withheld` if too many failed."""

    arm: str
    runs: int
    failed_runs: int
    unfinished_runs: int
    stuck_runs: int
    """Those of the unfinished runs that are paused because a model gave no usable answer."""
    calls: int
    shared_calls: int
    """Those that it took from another run, which `calls` leaves out. Their failures count in both arms."""
    failed_calls: int
    fallbacks: int
    failure_rate: float
    """That of its worst step, or the share of its runs that failed or are stuck if that is more."""
    withheld: bool
    reason: str


class ReplyRow(Record):
    """One model's questions in one step of one arm, and how many were not answered by the first reply as it came."""

    arm: str
    step: str
    model: str
    questions: int
    asked_again: int
    stood_in: int
    altered: int
    cut: int
    """Those whose prompt the server seems to have cut."""
    rate: float
    """The share that are any of these four."""
    served: str
    """The models that the server says answered."""
    fingerprints: str
    """The server's fingerprints, each with its number of answers."""


class RunRow(Record):
    """One run. Its level of each block and its swept values are further keys."""

    arm: str
    seed: int
    status: str
    digest: str | None
    file: str
    message: str


class EvidenceRow(Record):
    """One statistic against its null, across runs. `low`, `high` and `p` are those of the excess."""

    test: str
    metric: str
    decides: bool
    n: int
    observed: float | None
    null: float | None
    excess: float | None
    low: float | None
    high: float | None
    p: float | None
    published: str


class PropositionRow(EvidenceRow):
    """One test of a proposition in one arm, with the verdict on the whole proposition."""

    arm: str
    proposition: str
    verdict: str
    reason: str
    """Why the runs allow no verdict but "inconclusive", or "" if they are sound."""
    p_holm: float | None
    set_aside: float
    source: str


class Agreement(Record):
    """In how many `of` a block's levels a contrast has its overall sign."""

    agree: int
    of: int


class ConsistencyRow(Record):
    """Whether one contrast in one metric keeps its sign across each block."""

    arm: str
    metric: str
    blocks: dict[str, Agreement]
    verdict: str
    reason: str


class Condition(Record):
    """The claim at the baseline or under one perturbation.

    Its status is "preserved", "broken", "undecided", or with a `reason` "withheld" or "not audited".
    """

    name: str
    dimension: str | None
    relevant: bool | None
    status: str
    reason: str
    estimate: PairedEstimate | None
    change: PairedEstimate | None


class AmplificationRow(Record):
    """A perturbation's effect among the agents, that against fixed partners, and their difference `a`."""

    name: str
    round: int | None
    n: int
    s_llm: float | None
    s_fixed: float | None
    a: float | None
    low: float | None
    high: float | None


class AuditCard(Record):
    """An audit's claim, each condition against its criterion, and the verdict."""

    claim: str
    role: str
    scope: str
    criterion: str
    conditions: list[Condition]
    verdict: str
    reason: str
    set_aside: float
    not_audited: list[str]
    amplification: list[AmplificationRow]


class PeopleRow(Comparison):
    """One arm's runs, in one block, beside the games of people who played the same design."""

    arm: str
    block: list[str]
    reason: str


class DistanceRow(Record):
    """How much further from people's mean one arm lies than the baseline does."""

    arm: str
    block: list[str]
    design: str
    metric: str
    added: float | None
    low: float | None
    high: float | None
    verdict: str
    reason: str


class ScoreRow(Record):
    """One arm's score on people's next moves, and two simple forecasts'. `loss` is its score less the baseline's."""

    arm: str
    block: list[str]
    design: str
    step: str
    n: int
    score: float
    shares: float
    last_move: float
    loss: float | None
    low: float | None
    high: float | None
    verdict: str


class Realism(Record):
    """The arms beside the people of the study's reference."""

    name: str
    notes: list[str]
    play: list[PeopleRow]
    distances: list[DistanceRow]
    moves: list[ScoreRow]


class StudySummary(Record):
    """What was registered, how far the runs got, and what they show. Only an audit has the keys verdict and card."""

    status: str
    path: str
    careb: str
    hash: str
    changes: list[str]
    baseline: str
    seeds: list[int]
    looks: list[int]
    stopped_at: int | None
    level: float
    """At which its contrasts are tested, apart from registered looks. It falls each time that the study grows."""
    margins: dict[str, float]
    forked_at: int | None
    """Where all the runs are futures of one stored run, the first round in which they may differ from it."""
    models: list[str]
    arms: list[ArmRow]
    replies: list[ReplyRow]
    runs: list[RunRow]
    contrasts: list[PrimaryContrast]
    curves: list[CurvePoint]
    strata: dict[str, list[Contrast]]
    propositions: list[PropositionRow]
    consistency: list[ConsistencyRow]
    reference: Realism | None
    missing_answers: dict[str, dict[str, float]]
    """For each metric that lacks some agents' answers, their mean share in each arm."""
    code_contrasts: list[dict[str, Any]]
    """Those that `careb code` last found in these runs."""

    @property
    def verdict(self) -> str | None:
        """An audit's verdict, or None for any other study."""
        return self.get("verdict")

    @property
    def card(self) -> AuditCard | None:
        """An audit's card, or None for any other study."""
        return self.get("card")
