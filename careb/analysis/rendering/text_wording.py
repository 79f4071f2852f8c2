"""The four dimensions as tables of text, and two analyses side by side."""

from collections.abc import Iterator
from typing import Any

from careb.analysis.rendering.wording import Section, figure
from careb.analysis.summary import AnalysisSummary
from careb.analysis.text.dimensions import PARTS
from careb.formatting.text import count
from careb.metrics.mass.graphs import METRICS
from careb.metrics.mass.network import PRIORS

# For each part: its title, the key and noun of its size, and its measures as (words, path, path of the null).
_MEASURES: dict[str, tuple[str, str, list[tuple[str, str, str]]]] = {
    "intent.alignment": (
        "Similarity to persona",
        "agents",
        [
            ("mean similarity to persona", "mean", "null"),
            ("posts at 0.6 or over", "posts.aligned", ""),
            ("comments at 0.6 or over", "comments.aligned", ""),
        ],
    ),
    "intent.drift": (
        "Drift by day",
        "agents",
        [("mean on the first day", "first", ""), ("up to the last day", "last", ""), ("change", "change", "null")],
    ),
    "norms.clusters": ("Clusters", "count", [("coherence of the most coherent", "coherence", "")]),
    "norms.between": ("Between communities", "pairs", [("similarity of templates", "mean", "")]),
    "norms.templates": (
        "Templates",
        "judged",
        [("judged a template", "template", ""), ("maybe", "maybe", ""), ("no template", "no", "")],
    ),
    "incentives.posting": ("Posting", "agents", [("share of posts after the best", "mean", "null")]),
    "incentives.drift": (
        "Drift after the best post",
        "agents",
        [
            ("similarity before", "before", ""),
            ("similarity after", "after", ""),
            ("change", "change", "null"),
            ("agents who drift away", "away", "away_null"),
        ],
    ),
    "emotion.labels": ("Conflict", "", [("in posts", "posts.conflict", ""), ("in comments", "comments.conflict", "")]),
    "emotion.replies": (
        "Replies to conflict",
        "comments",
        [(key.replace("_", "-"), key, "") for key in ("none", "neutral", "de_escalate", "escalate")],
    ),
    **{
        f"emotion.after_{key}": (
            f"Conflict after the {opener}",
            "threads",
            [
                ("if it was calm", "calm", ""),
                ("if it was conflictual", "conflictual", ""),
                ("change", "change", "null"),
            ],
        )
        for key, opener in (("post", "post"), ("comment", "first comment"))
    },
}
_NULLS = {
    "intent": "Nulls: personas shuffled among agents; each agent's texts shuffled in time.",
    "incentives": "Null: a random post plays the best one.",
    "emotion": "Null: openings shuffled among a community's threads.",
}
_NOUNS = {"count": "communities", "judged": "communities"}


def text_sections(summary: AnalysisSummary) -> list[Section]:
    found = []
    for dimension in PARTS if "intent" in summary else ():
        rows, notes = [], [_NULLS.get(dimension, "")]
        skipped: dict[str, list[str]] = {}
        for path, (title, size, measures) in _MEASURES.items():
            if not path.startswith(dimension):
                continue
            if (part := _at(summary, path))["reason"]:
                skipped.setdefault(part["reason"], []).append(title)
                continue
            lead = f"{title} ({_NOUNS.get(size, size)}: {part[size]:,})" if size else title
            for words, key, null in measures:
                drawn = part.get(null)
                beside = (
                    [f"{figure(drawn['low'])} to {figure(drawn['high'])}", figure(drawn["p"])] if drawn else ["", ""]
                )
                rows.append([lead, words, figure(_at(part, key)), *beside])
                lead = ""
                if drawn and drawn.get("reason"):
                    notes.append(f"No p is given for {title.lower()}: {drawn['reason']}.")
            notes += _origin(part)
        notes += [f"Not run ({', '.join(titles).lower()}): {why}." for why, titles in skipped.items()]
        header = ["part", "measure", "value", "95% of null", "p"]
        note = " ".join(filter(None, notes if rows else notes[1:]))
        found.append(Section(dimension.title(), header if rows else [], rows, [2, 3, 4], note))
        found += _details(dimension, summary[dimension])
    return found


def text_heading(summary: AnalysisSummary) -> Iterator[str]:
    if text := summary.text:
        line = f"{count(text['texts'], 'text')}: {text['empty']:,} empty, {text['non_latin']:,} not in Latin script."
        line += f" Sample: {text['sample']:g}, seed {text['seed']}." if text["sample"] < 1 else ""
        yield line + (f" Embeddings: {text['embedder']['name']}." if text["embedder"] else "")


def side_by_side(one: AnalysisSummary, other: AnalysisSummary) -> Section:
    paths = {name: f"summary.{name}" for summary in (one, other) for name in summary.get("summary", ())}
    paths |= {f"{key.upper()} {name}": f"mass.{key}.value" for key, (name, _) in PRIORS.items()}
    paths |= {f"Graph: {name}": f"mass.graph.{name}.value" for name in METRICS}
    for path, (title, _, measures) in _MEASURES.items():
        paths |= {f"{title}: {words}": f"{path}.{key}" for words, key, _ in measures}
    rows = [[name, figure(_at(one, path)), figure(_at(other, path))] for name, path in paths.items()]
    states, bins = (f"{one[key] or 'none'}; {other[key] or 'none'}" for key in ("state", "bin"))
    note = f"P1 to P4 depend on each one's state ({states}) and bins ({bins})."
    rows = [row for row in rows if row[1:] != ["n/a", "n/a"]]
    return Section("Side by side", ["measure", one.name, other.name], rows, [1, 2], note)


def _details(dimension: str, parts: dict[str, Any]) -> Iterator[Section]:
    if dimension == "norms" and not parts["clusters"]["reason"]:
        keys = ["posts", "clusters", "size", "authors", "non_latin", "coherence", "whole_coherence"]
        verdicts, every = parts["templates"].get("verdicts", {}), parts["clusters"]["communities"]
        rows = [
            [row["community"][:40], *(figure(row[key]) for key in keys), verdicts.get(row["community"]) or "n/a"]
            for row in every[:30]
        ]
        header = ["community", *keys[:4], "non-Latin", "coherence", "of all posts", "judged"]
        note = "From size to coherence: the most coherent cluster." + " The largest 30 are shown." * (len(every) > 30)
        yield Section("Communities", header, rows, list(range(1, 8)), note)
    if dimension == "emotion" and not (labels := parts["labels"])["reason"]:
        rows = [
            [label, choice, figure(share), figure(labels["comments"][label][choice])]
            for label in ("sentiment", "emotion")
            for choice, share in labels["posts"][label].items()
        ]
        if rows := [row for row in rows if row[2:] != ["n/a", "n/a"]]:
            yield Section("Sentiment and emotions", ["label", "value", "posts", "comments"], rows, [2, 3])


def _origin(part: dict[str, Any]) -> Iterator[str]:
    if "model" in part:
        yield f"Model-labelled by {part['model']}, with {count(part['failed'], 'failure')}; journal: {part['journal']}."
    if "columns" in part:
        yield f"Labels from the log's columns: {', '.join(part['columns'].values())}."
    if "labels" in part and "posts" in part:
        missing, texts = (part["posts"][key] + part["comments"][key] for key in ("missing", "texts"))
        yield f"{missing:,} of {count(texts, 'text')} have no label."


def _at(data: Any, path: str) -> Any:
    for key in path.split("."):
        data = (data or {}).get(key)
    return data
