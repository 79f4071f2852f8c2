"""Verdicts of a study that has grown. Each size that it had was a look at its results, and all share one error rate."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from math import comb, prod

from careb.stats.paired import ALPHA, added_level, fewest_pairs
from careb.stats.verdicts import DECIDED
from careb.studies.folder import Manifest, Size
from careb.studies.inference import Inference, first_seeds
from careb.studies.summary import PrimaryContrast, PropositionRow

Look = tuple[Size, float]
"""A size of the study, and the level at which it is tested."""


def contrast_looks(manifest: Manifest) -> list[Look]:
    """The last is the study as it is now."""
    per_seed = prod(len(manifest.blocks[block]) for block in manifest.own_draws)
    fewest = 2 if manifest.margins else fewest_pairs()
    looks = _looks(manifest, lambda size: size.seeds * per_seed >= fewest and (size.seeds, set(size.contrasts)))
    return [(size, level * _share_of_choices(manifest, size)) for size, level in looks]


def contrasts_after_additions(found: Inference) -> list[PrimaryContrast]:
    """Every row shows all the seeds."""
    *earlier, (_, level) = contrast_looks(found.manifest)
    rows = found.primary_contrasts(level)
    by_name = {(row.arm, row.metric): row for row in rows}
    for size, level in earlier:
        then, now = (one.primary_contrasts(level, size.contrasts) for one in (_as_it_was(found, size), found))
        for old, new in zip(then, now, strict=True):
            row = by_name[new.arm, new.metric]
            # It was paid for then, and stands for as long as the further seeds bear it out.
            if old.verdict == new.verdict and new.verdict in DECIDED and row.verdict not in DECIDED:
                row.update(verdict=new.verdict, reason=new.reason)
    return rows


def propositions_after_additions(
    found: Inference, arm: str, judge: Callable[[Inference, float], list[PropositionRow]]
) -> list[PropositionRow]:
    """The same for one arm's propositions, which `judge` tests at a given level."""
    *earlier, (_, level) = _looks(found.manifest, partial(_seeds_for_propositions, arm))
    rows = judge(found, level)
    for size, level in earlier:
        for row, old, new in zip(rows, judge(_as_it_was(found, size), level), judge(found, level), strict=True):
            if old.verdict == new.verdict != "inconclusive" and row.verdict == "inconclusive":
                row.update(verdict=new.verdict, reason=new.reason)
    return rows


def _looks(manifest: Manifest, tested: Callable[[Size], object]) -> list[Look]:
    """`tested` says what a size tests. One that could decide nothing, or tests what the next does, spends nothing."""
    sizes: Sequence[Size | None] = [*manifest.earlier_sizes(), manifest.size()]
    counted = [
        size
        for size, following in pairwise(sizes)
        if size is None or (tested(size) and (following is None or tested(size) != tested(following)))
    ]
    levels = enumerate([*counted, sizes[-1]])
    return [(size, added_level(place) if place else ALPHA) for place, size in levels if size]


def _seeds_for_propositions(arm: str, size: Size) -> int:
    return size.seeds if size.propositions and arm in size.arms and size.seeds > 1 else 0


def _share_of_choices(manifest: Manifest, size: Size) -> float:
    """A contrast among arms whose results were in sight was in effect chosen from all their pairs."""
    before = [one for one in manifest.earlier if one and one.seeds]
    chosen = any(
        name not in one.contrasts and manifest.contrasts[name].keys() <= set(one.arms)
        for one in before
        for name in size.contrasts
    )
    return min(1, len(size.contrasts) / comb(len(size.arms), 2)) if chosen else 1


def _as_it_was(found: Inference, size: Size) -> Inference:
    manifest = found.manifest.model_copy(update={"seeds": found.manifest.seeds[: size.seeds]})
    return Inference(manifest, first_seeds(manifest, found.outcomes, size.seeds))
