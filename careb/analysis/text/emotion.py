"""Emotion: sentiment, emotions and conflict; how conflict is answered, and whether more of it follows."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, get_args

import pandas as pd

from careb.analysis.text.corpus import Corpus, Result, Unsupported, against
from careb.analysis.text.judge import FEELING, NO_JUDGE, Emotion, Sentiment, judged
from careb.coding.coder import Coder
from careb.core.errors import InputError, unknown
from careb.logs.log import Platform
from careb.metrics.metric import shuffles
from careb.tables.cells import MISSING, folded

REPLIES = ("none", "neutral", "de_escalate", "escalate")
CHOICES: dict[str, tuple[Any, ...]] = {
    "sentiment": get_args(Sentiment),
    "emotion": get_args(Emotion),
    "conflict": (True, False),
}
_SPELLINGS: dict[str, dict[str, Any]] = {
    "sentiment": {"pos": "positive", "neu": "neutral", "neg": "negative"},
    "emotion": {},
    "conflict": dict.fromkeys(("yes", "y", "t", "1", "1.0", "1,0"), True)
    | dict.fromkeys(("no", "n", "f", "0", "0.0", "0,0"), False),
}


class Emotions:
    def __init__(self, corpus: Corpus, judge: Coder | None, columns: Mapping[str, str], draws: int) -> None:
        self.corpus, self.judge, self.columns, self.draws = corpus, judge, columns, draws
        self.given = _supplied_labels(corpus.platform, columns) if columns else None

    @cached_property
    def texts(self) -> list[str]:
        """What the judge is asked about: each distinct text of the sampled threads."""
        texts = self.corpus.sampled(self.corpus.items, "thread")["text"] if self.given is None else []
        return [text for text in dict.fromkeys(texts) if text]

    @property
    def rows(self) -> pd.DataFrame:
        """Posts and comments with their labels, which are null where missing."""
        rows, _ = self._labelled
        if not rows[list(CHOICES)].count().any():
            raise Unsupported("the columns of labels are empty")
        return rows

    @cached_property
    def _labelled(self) -> tuple[pd.DataFrame, Result]:
        if self.given is not None:
            origin: Result = {"labels": "supplied", "columns": dict(self.columns)}
            return self.corpus.items.join(self.given.reindex(columns=list(CHOICES))), origin
        if self.judge is None:
            raise Unsupported(f"{NO_JUDGE}, or name a column with --label conflict=COLUMN")
        if not self.texts:
            raise Unsupported("no thread" + " in the sample" * (self.corpus.sample < 1) + " has any text")
        answers, origin = judged(self.judge, FEELING, [{"message": text} for text in self.texts])
        labels = pd.DataFrame([answer or {} for answer in answers], self.texts, list(CHOICES), dtype=object)
        return self.corpus.sampled(self.corpus.items, "thread").join(labels, on="text"), origin

    def labels(self) -> Result:
        found = {}
        for kind in ("post", "comment"):
            rows = self.rows[self.rows["kind"] == kind]
            found[f"{kind}s"] = {
                "texts": len(rows),
                "missing": rows[list(CHOICES)].isna().all(axis=1).sum(),
                "conflict": rows["conflict"].astype(float).mean(),
                **{
                    label: {choice: (rows[label].dropna() == choice).mean() for choice in CHOICES[label]}
                    for label in ("sentiment", "emotion")
                },
            }
        return self._labelled[1] | found

    def _of_kind(self, kind: str) -> pd.DataFrame:
        rows = self.rows[self.rows["kind"] == kind]
        rows = rows.assign(conflict=rows["conflict"].astype(float))
        if not rows["conflict"].count():
            raise Unsupported(f"no {kind} has a label for conflict")
        return rows

    def replies(self) -> Result:
        """A comment counts once, by the strongest direct reply. Replies that all lack a label say nothing."""
        comments = self._of_kind("comment")
        calming = (comments["sentiment"] == "positive") & (comments["conflict"] == 0)
        strength = (1 + calming + 2 * comments["conflict"]).groupby(comments["parent"]).max()
        hostile = strength.reindex(comments.loc[comments["conflict"] == 1, "id"], fill_value=0).dropna()
        if hostile.empty:
            raise Unsupported("no comment is conflictual, or the replies to it have no labels")
        shares = {name: (hostile == level).mean() for level, name in enumerate(REPLIES)}
        return {"comments": len(hostile), **shares} | ({} if comments["sentiment"].count() else {"de_escalate": None})

    def after_post(self) -> Result:
        return self._contagion("post")

    def after_comment(self) -> Result:
        return self._contagion("comment")

    def _contagion(self, opener: str) -> Result:
        """Each thread counts once. The null keeps communities apart, so that a hostile one is not contagion."""
        later = self._of_kind("comment")
        if opener == "post":
            first = self._of_kind("post")
        else:
            repeated = later["thread"].duplicated()
            first, later = later[~repeated], later[repeated]
        threads = first.assign(later=first["thread"].map(later.groupby("thread")["conflict"].mean()))
        threads = threads.dropna(subset=["conflict", "later"])
        hostile, share = threads["conflict"].to_numpy() == 1, threads["later"].to_numpy(float)
        if hostile.all() or not hostile.any():
            what = "post" if opener == "post" else "first comment"
            raise Unsupported(
                f"it needs threads that go on after a conflictual {what} and after a calm one, "
                f"and has {hostile.sum():,} and {(~hostile).sum():,}"
            )
        weights = hostile / hostile.sum() - ~hostile / (~hostile).sum()
        shuffled = shuffles(weights, self.draws, self.corpus.rng(opener), pd.factorize(threads["community"])[0])
        return {
            "threads": len(threads),
            "conflictual_threads": hostile.sum(),
            "calm": share[~hostile].mean(),
            "conflictual": share[hostile].mean(),
            "change": weights @ share,
            "null": against(weights @ share, (drawn @ share for drawn in shuffled)),
        }


def _supplied_labels(platform: Platform, columns: Mapping[str, str]) -> pd.DataFrame:
    """A row for each post and then each comment, and a column for each label given. An empty cell is missing."""
    tables = [
        {folded(str(name)).replace("_", ""): table[name] for name in table} | {"": pd.Series([None] * len(table))}
        for table in (platform.posts, platform.comments)
    ]
    found = {}
    for label, column in columns.items():
        if label not in CHOICES:
            raise unknown("label", label, CHOICES)
        key = folded(str(column)).replace("_", "")
        if not key or not any(key in table for table in tables):
            raise unknown("column of labels", column, map(str, [*platform.posts, *platform.comments]))
        cells = [cell for table in tables for cell in table.get(key, table[""]).tolist()]
        found[label] = pd.Series(_label_values(label, column, cells), dtype=object)
    return pd.DataFrame(found)


def _label_values(label: str, column: str, cells: list[Any]) -> list[Any]:
    known = {str(choice).casefold(): choice for choice in CHOICES[label]} | _SPELLINGS[label]
    words = [str(cell).strip().casefold() for cell in cells]
    for word in dict.fromkeys(words):
        if word not in known and word not in MISSING and word != "<na>":
            allowed = ", ".join(str(choice).casefold() for choice in CHOICES[label])
            raise InputError(f"The column {column!r} holds {word[:40]!r}. For {label}, use {allowed} or an empty cell.")
    return [known.get(word) for word in words]
