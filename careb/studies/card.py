"""The Audit Card: each condition against the criterion, and the verdict."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from math import inf
from typing import Any, NamedTuple

from careb.stats.amplification import amplification
from careb.stats.bounds import Bounds, bounds
from careb.stats.paired import ALPHA, paired
from careb.studies.metrics import too_many_dropped
from careb.studies.perturbation import BASELINE, DIMENSIONS
from careb.studies.summary import AmplificationRow, AuditCard, Condition, Estimate

Estimates = Callable[[dict[str, float], str], Any]
"""By seed, a weighted sum of arms in one metric."""


class Measured(NamedTuple):
    """The claim's metric."""

    name: str
    reach: float
    horizon: float | None
    """Where it is a time to an event that did not always come, the time at which every run is cut off."""
    most_dropped: float


def make_card(
    claim: Mapping[str, Any], metric: Measured, known: set[str], estimates: Estimates, trouble: str
) -> AuditCard:
    """`known` are the metrics measured. `trouble`, if any, says why no verdict can be given."""
    conditions = claim["conditions"]
    base = estimates(conditions[BASELINE]["weights"], metric.name)
    # One broken condition decides the verdict, so each is held to its share of the error rate. That is halved, since
    # the allowance for skew falls short so far into the tail.
    strict = ALPHA / (2 * sum("weights" in condition for condition in conditions.values()))
    rows = []
    for name, condition in conditions.items():
        row = Condition(
            name=name,
            dimension=condition.get("dimension"),
            relevant=condition.get("relevant"),
            status="not audited",
            estimate=None,
            change=None,
        )
        if "weights" in condition:
            values = estimates(condition["weights"], metric.name)
            change = None if name == BASELINE else values - base
            row.estimate = _estimate(values, metric)
            row.change = None if change is None else _estimate(change, metric)
            row.status = (
                "undecided" if _lacks_values(row, claim, metric) else _status(claim, values, change, metric, strict)
            )
        rows.append(row)
    # Other headings over the same words do not test framing. An audit of 0.1.0 marks that case only by its name.
    thorough = [row for row in rows if not conditions[row.name].get("headings_only", row.name == "wording formal")]
    audited = {row.dimension for row in thorough if row.estimate}
    verdict, reason = _verdict(claim, rows, trouble, metric)
    return AuditCard(
        claim=claim["text"],
        role=claim["role"],
        scope=claim["scope"],
        criterion=_criterion(claim, metric),
        conditions=rows,
        verdict=verdict,
        reason=reason,
        not_audited=[full for short, full in DIMENSIONS.items() if short not in audited],
        amplification=list(_amplification(conditions, metric.name, known, estimates)),
    )


def _estimate(values: Any, metric: Measured) -> Estimate:
    found = bounds(values, metric.reach)
    return Estimate(**asdict(paired(values)) | (found._asdict() if found else {}))


def _status(claim: Mapping[str, Any], values: Any, change: Any, metric: Measured, strict: float) -> str:
    tests = []
    if claim["above"] is not None or claim["below"] is not None:
        tests.append((values, claim["above"], claim["below"]))
    if claim["tolerance"] is not None and change is not None:
        tests.append((change, -claim["tolerance"], claim["tolerance"]))
    if any(_misses(bounds(some, metric.reach, strict), least, most) for some, least, most in tests):
        return "broken"
    if metric.horizon is not None and claim["treatment"] is None and metric.horizon <= (claim["below"] or -inf):
        return "undecided"  # No run was watched long enough to exceed the limit.
    met = all(_meets(bounds(some, metric.reach), least, most) for some, least, most in tests)
    return "preserved" if met and values.count() > 1 else "undecided"


def _meets(found: Bounds | None, least: float | None, most: float | None) -> bool:
    """The whole interval decides, never significance."""
    return found is not None and (least is None or least < found.low) and (most is None or found.high < most)


def _misses(found: Bounds | None, least: float | None, most: float | None) -> bool:
    if found is None:
        return False
    return (least is not None and found.high <= least) or (most is not None and found.low >= most)


def _verdict(claim: Mapping[str, Any], rows: list[Condition], trouble: str, metric: Measured) -> tuple[str, str]:
    baseline, *others = rows

    def named(among: list[Condition], status: str, relevant: bool | None = None) -> str:
        return "; ".join(r.name for r in among if r.status == status and relevant in (None, r.relevant))

    if trouble:
        return "inconclusive", trouble
    if baseline.status == "broken":
        return "not-supported", "The claim fails at the baseline."
    if names := named(others, "broken", relevant=False):
        return "implementation-sensitive", f"It is broken by what should not matter: {names}."
    if names := named(others, "broken", relevant=True):
        return "scope-limited", f"It does not extend to: {names}."
    if not any(row.estimate for row in others):
        return (
            "inconclusive",
            "Nothing was audited: no perturbation changed a prompt or a result. Rules read no prompts.",
        )
    if names := named([row for row in rows if _lacks_values(row, claim, metric)], "undecided"):
        return "inconclusive", f"{metric.name} is missing in over {metric.most_dropped:.0%} of the seeds for: {names}."
    if names := named(rows, "undecided"):
        return "inconclusive", f"The interval is too wide to decide for: {names}. Register more seeds."
    return "robust", "It is preserved under every perturbation audited, which says nothing of any other."


def _lacks_values(row: Condition, claim: Mapping[str, Any], metric: Measured) -> bool:
    """The change from the baseline counts only where the claim limits it."""
    found = filter(None, (row.estimate, None if claim["tolerance"] is None else row.change))
    return any(too_many_dropped(one.dropped, one.n + one.dropped, metric.most_dropped) for one in found)


def _criterion(claim: Mapping[str, Any], measured: Measured) -> str:
    metric = measured.name
    if measured.horizon is not None:
        metric += f" (counted as {measured.horizon:g} where its event had not come by then)"
    subject = f"the treatment's effect on {metric} ({claim['treatment']})" if claim["treatment"] else metric
    parts = [f"{side} {claim[side]:g}" for side in ("above", "below") if claim[side] is not None]
    if claim["tolerance"] is not None:
        parts.append(f"within {claim['tolerance']:g} of the baseline's")
    return f"{subject} is {' and '.join(parts)}"


def _amplification(
    conditions: Mapping[str, Any], metric: str, known: set[str], estimates: Estimates
) -> Iterator[AmplificationRow]:
    """Overall and, where the world measures it as METRIC_1, METRIC_2 and so on, by round."""
    rounds = [number for number in range(1, len(known) + 1) if f"{metric}_{number}" in known]
    for name, condition in conditions.items():
        if name == BASELINE or not condition.get("fixed"):
            continue
        pairs = [(name, BASELINE), *zip(condition["fixed"], conditions[BASELINE]["fixed"], strict=True)]
        for number in (None, *rounds):
            measured = metric if number is None else f"{metric}_{number}"
            together, *alone = (estimates({after: 1.0, before: -1.0}, measured) for after, before in pairs)
            found = amplification(together, list(zip(*alone, strict=True)))
            yield AmplificationRow(name=name, round=number, **found._asdict())
