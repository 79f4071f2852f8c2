"""What a coding shows: as plain data, and as the words and tables of the terminal and the methods section."""

from collections.abc import Iterator

from careb.coding.classifier import FOLDS
from careb.coding.contrasts import ArmShare, CodeContrast
from careb.core.records import Record
from careb.formatting.documents import TextTable
from careb.formatting.text import count
from careb.runs.codes import BY_ARM
from careb.stats.verdicts import DECIDED, claim_note


class CodeShare(Record):
    """One code's share of all the texts. With no labels it is the coder's `raw_share`, and has no interval."""

    code: str
    share: float | None
    low: float | None
    high: float | None
    raw_share: float | None
    """Among the texts that the coder did not fail on."""
    labelled: int
    kappa: float | None
    f1: float | None


class CodingSummary(Record):
    """All that a coding found. `arms` and `contrasts` are empty except for a study."""

    source: str
    texts: int
    distinct: int
    labelled: int
    failed: int
    """The number of texts on which the model gave no usable answer."""
    unit: str
    """What the intervals take to be independent, or "" for one run."""
    model: str | None
    served: list[str]
    calls: int
    journal: str | None
    embedder: str | None
    codes: list[CodeShare]
    arms: list[ArmShare]
    contrasts: list[CodeContrast]
    notes: list[str]


def opening(found: CodingSummary) -> list[str]:
    lines = [f"{found.source}: {count(found.texts, 'text')}, of which {found.distinct:,} are distinct."]
    if found.model:
        served = f", served as {' and '.join(found.served)}," if found.served else ""
        lines.append(
            f"They were model-labelled by {found.model}{served} in {count(found.calls, 'call')}. It saw each text "
            f"alone, and was not told the speaker or the arm. It failed on {count(found.failed, 'text')}."
        )
    else:
        lines.append(
            f"They were coded by ridge regression on embeddings from {found.embedder}. It was trained on the labels, "
            f"and each labelled text was coded by a fit that had not seen it ({FOLDS} folds)."
        )
    if found.labelled:
        varying = f", and for differences between {found.unit}s" if found.unit else ""
        lines.append(
            f"Shares are corrected by the labels of {count(found.labelled, 'text')}, by power-tuned prediction-powered "
            f"inference. The 95% intervals allow for the sampling of the labels{varying}."
        )
    else:
        lines.append("There are no labels, so every share is unchecked, and as biased as the coder is.")
    return lines + found.notes


def tables(found: CodingSummary) -> Iterator[TextTable]:
    rows = [[one.code, *_cells(one, "share", "low", "high", "raw_share", "kappa", "f1")] for one in found.codes]
    note = "The raw share is the coder's own. Kappa and F1 compare it with labels that it did not learn from."
    yield TextTable("Codes", ["code", "share", "low", "high", "raw share", "kappa", "F1"], rows, [*range(1, 7)], note)
    if found.arms:
        keys = ["share", "low", "high", "raw_share", "texts", "labelled", "failed"]
        rows = [[one.code, one.arm, *_cells(one, *keys)] for one in found.arms]
        header = ["code", "arm", *(key.replace("_", " ") for key in keys)]
        coder = found.model or "a classifier"
        checked = f"corrected by {count(found.labelled, 'label')}" if found.labelled else "unchecked"
        note = f"The texts were coded by {coder}, and the shares are {checked}. Each run counts equally."
        yield TextTable("Codes by arm", header, rows, [*range(2, 9)], note, BY_ARM)
    if found.contrasts:
        keys = ["n", "mean", "low", "high", "raw_mean", "p_holm"]
        rows = [[one.code, one.arm, *_cells(one, *keys), one.verdict] for one in found.contrasts]
        header = ["code", "contrast", "pairs", "difference", "low", "high", "raw", "Holm's p", "verdict"]
        notes = [
            "These were not registered with the study. Holm's correction is over this table.",
            claim_note(one.set_aside for one in found.contrasts if one.verdict in DECIDED),
        ]
        for reason in dict.fromkeys(one.reason for one in found.contrasts if one.reason):
            names = [f"{one.code} in {one.arm}" for one in found.contrasts if one.reason == reason]
            notes.append(reason if len(names) == len(rows) else f"For {', '.join(names)}: {reason}")
        yield TextTable("Contrasts in codes", header, rows, [*range(2, 8)], " ".join(filter(None, notes)), BY_ARM)


def _cells(row: Record, *keys: str) -> list[str]:
    values = [row[key] for key in keys]
    return ["n/a" if one is None else f"{one:,}" if isinstance(one, int) else f"{one:z.3f}" for one in values]
