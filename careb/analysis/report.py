"""An analysis's summary as lines and tables of text, for a terminal, a notebook and the report."""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from math import floor, log10
from typing import Any

from careb.analysis.summary import AnalysisSummary
from careb.analysis.text.dimensions import PARTS
from careb.formatting.documents import TextTable
from careb.formatting.text import count
from careb.metrics.mass.graphs import METRICS
from careb.metrics.mass.network import PRIORS
from careb.stats.paired import ALPHA
from careb.store.format import dump
from careb.viewer.page import pack, page
from careb.viewer.site import DOCUMENT

FIGURES = {
    "mass": "The network and its priors",
    "intent": "Intent",
    "norms": "Norms",
    "incentives": "Incentives",
    "emotion": "Emotion",
}
MAX_NOTES = 10
_PRIOR_MEASURES = {
    "p1": "hubs' mean less periphery's",
    "p2": "hubs' variance less periphery's",
    "p3": "slope on partners' earlier mean",
    "p4": "W1 from bin to bin",
}
_TESTS = {
    "kruskal_wallis": "Kruskal–Wallis",
    "mann_whitney_bonferroni": "Mann–Whitney, Bonferroni",
    "levene": "Levene",
    "fligner_killeen": "Fligner–Killeen",
    "wilcoxon_absolute": "Wilcoxon, |slope| > 0",
    "t_absolute": "t, |slope| > 0",
    "wilcoxon_signed": "Wilcoxon, slope ≠ 0",
    "t_signed": "t, slope ≠ 0",
    "wilcoxon": "Wilcoxon, W1 > 0",
    "t": "t, W1 > 0",
    "ks_first_last": "KS, first against last",
    "spearman_trend": "Spearman trend",
}
# For each part: its title, the key and noun of its size, and its measures as (words, path, path of the null).
_TEXT_MEASURES: dict[str, tuple[str, str, list[tuple[str, str, str]]]] = {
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


def opening(summary: AnalysisSummary) -> list[str]:
    """The first line is the headline: the source, unless most of its rows were left out."""
    sources = [summary, summary.beside] if summary.beside else [summary]
    warnings = [f"{source.name}: {source.warning}" for source in sources if source.warning]
    return warnings + [line for source in sources for line in (*_heading(source), *_text_heading(source))]


def tables(summary: AnalysisSummary) -> list[TextTable]:
    found = [*_network_tables(summary), *_text_tables(summary)]
    if other := summary.beside:
        theirs = [replace(part, title=f"{part.title}: {other.name}") for part in _text_tables(other)]
        found += [*theirs, _side_by_side(summary, other)]
    return found


def report_files(summary: AnalysisSummary, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The page, and what the viewer needs to show it again. `files` holds the figures."""
    source = TextTable("Source", [], [[line] for line in opening(summary)])
    parts = [asdict(table) for table in (source, *tables(summary))]
    for name, title in FIGURES.items():
        for prefix, of in (("", summary), ("beside_", summary.beside)):
            if of and (png := files.get(f"{prefix}{name}.png")):
                parts.append({"title": f"{title}: {of.name}", "png": base64.b64encode(png).decode()})
    index = dump({"title": summary.name, "runs": [], "study": None, "validations": [], "document": parts})
    return {"report.html": page(summary.name, {("index",): pack(index)}), DOCUMENT: index.encode()}


def _heading(summary: AnalysisSummary) -> list[str]:
    sizes = ", ".join(count(summary[f"{noun}s"], noun) for noun in ("agent", "interaction", "pair"))
    lines = [f"{summary.name}: {sizes}"]
    if summary.bin is None:
        lines.append(f"There are no times, so only the whole graph is measured. State: {summary.state}.")
    elif summary.mass is not None:
        empty = f", {summary.empty_bins:,} without interactions" if summary.empty_bins else ""
        lines.append(f"{count(summary.bins, 'bin')} of {summary.bin}{empty}. State: {summary.state}.")
    lines += summary.notes[:MAX_NOTES]
    if more := summary.notes[MAX_NOTES:]:
        lines.append(f"--json gives {count(len(more), 'more note')}.")
    if summary.dropped:
        lines.append(f"Rows left out: {'; '.join(f'{why} ({n:,})' for why, n in summary.dropped.items())}.")
    return lines


def _network_tables(summary: AnalysisSummary) -> list[TextTable]:
    found = []
    if summary.summary is not None:
        rows = [[name, _number(value)] for name, value in summary.summary.items()]
        found.append(TextTable("Platform", ["figure", "value"], rows, [1]))
    if summary.arms is not None:
        keys = ("runs", "texts", "similarity", "conflict")
        rows = [[arm["arm"], *(_number(arm[key]) for key in keys)] for arm in summary.arms]
        note = "Means over runs of the similarity to the persona, and of the share of texts in conflict."
        found.append(TextTable("Arms", ["arm", *keys], rows, [1, 2, 3, 4], note))
    if summary.mass is not None:
        found += [*(_priors(summary.mass) if summary.bin else []), _graph(summary.mass)]
    return [section for section in found if section.rows]


def _priors(mass: dict[str, Any]) -> list[TextTable]:
    priors, nulls, tests = [], [], []
    for key in PRIORS:
        prior, label = mass[key], key.upper()
        meaning = f"missing: {prior['reason']}" if prior["reason"] else _PRIOR_MEASURES[key]
        priors.append([f"{label} {prior['name']}", _number(prior["value"]), meaning])
        for null in filter(None, (prior["null"], prior.get("unmatched_null"))):
            name = label if null is prior["null"] else f"{label}, does not decide"
            how = f"missing: {null['reason']}" if null["reason"] else f"{null['statistic']}; {null['method']}"
            span = "n/a" if null["reason"] else f"{_number(null['low'])} to {_number(null['high'])}"
            nulls.append([name, _number(null["observed"]), span, _p_value(null["p"]), how])
        tests += [[label, _TESTS[name], _outcome(test)] for name, test in prior["tests"].items()]
    note = "Means over bins. {hub:,} hubs, {mid:,} mid, {periphery:,} periphery.".format(**mass["partition"])
    if (drift := mass["p4"])["bins"]:
        note += f" W1 is over {drift['drift_threshold']:g} in {drift['bins_over_threshold']} of {drift['bins']} bins."
    if (tested := (mass["p3"]["null"] or {}).get("observed")) is not None:
        note += (
            f" P3 has two statistics: this plain slope, {_number(mass['p3']['value'])}, and the slope with each "
            f"agent's own past held fixed, {_number(tested)}. Only the second is tested against a null, because the "
            "first also counts regression to the mean as influence."
        )
    null = mass["p4"]["null"] or {}
    if (tested := null.get("observed")) is not None and _number(tested) != _number(mass["p4"]["value"]):
        note += (
            f" P4 has two statistics: W1 from bin to bin, {_number(mass['p4']['value'])}, and {null['statistic']}, "
            f"{_number(tested)}. Only the second is tested against a null, because newcomers and running totals move "
            "the first by themselves."
        )
    draws = f"{count(mass['nulls'], 'draw')} each."
    if mass["p1"].get("unmatched_null"):
        draws += (
            " For P1 and P2, the null among equally active agents decides, because busy agents gather both partners "
            "and state. The one among all agents shows what is found without allowing for that."
        )
    verdicts = [[f"{key.upper()} {mass[key]['name']}", _against_null(mass[key])] for key in PRIORS]
    level = f"A prior beats its null if its p is below {ALPHA:g}. The four are not corrected for one another."
    return [
        TextTable("Which priors beat their null", ["prior", "finding"], verdicts, [], level),
        TextTable("Structural priors", ["prior", "value", "measure"], priors, [1], note),
        TextTable(
            "Permutation nulls",
            ["prior", "observed", "95% of null", "p", "statistic and null"],
            nulls,
            [1, 2, 3],
            draws,
        ),
        TextTable("The paper's tests", ["prior", "test", "result"], tests, [], "Noise alone passes the tests of > 0."),
    ]


def _against_null(prior: dict[str, Any]) -> str:
    null = prior["null"]
    if reason := prior["reason"] or (null["reason"] if null else "no null was drawn"):
        return f"Not tested: {reason}."
    verdict = "Beats its null" if null["p"] < ALPHA else "Does not beat its null"
    return f"{verdict}: {null['statistic']} is {_number(null['observed'])}, {p_is(null['p'])}."


def _graph(mass: dict[str, Any]) -> TextTable:
    graph = [
        [
            name,
            _number(metric["value"]),
            "" if metric["rewired_sd"] is None else f"{metric['rewired_mean']:.3f} ± {metric['rewired_sd']:.3f}",
            f"missing: {metric['reason']}" if metric["reason"] else METRICS[name][0],
        ]
        for name, metric in mass["graph"].items()
    ]
    copies = f"Rewired: mean ± SD of {mass['rewirings']} graphs with the same degrees." if mass["rewirings"] else ""
    note = f"{copies} Reciprocity reads direction, so it means nothing for contacts that have none.".strip()
    return TextTable("Whole graph", ["metric", "value", "rewired", "meaning"], graph, [1, 2], note)


def _outcome(test: dict[str, Any]) -> str:
    if "significant" in test:
        return f"p < 0.05 in {test['significant']} of {count(test['bins'], 'bin')}"
    if test["p"] is None:
        return "missing: it needs three bins whose values differ"
    return f"{_number(test['statistic'])}, {p_is(test['p'])}"


def _text_tables(summary: AnalysisSummary) -> list[TextTable]:
    found = []
    for dimension in PARTS if "intent" in summary else ():
        rows, notes = [], [_NULLS.get(dimension, "")]
        skipped: dict[str, list[str]] = {}
        for path, (title, size, measures) in _TEXT_MEASURES.items():
            if not path.startswith(dimension):
                continue
            if (part := _at(summary, path))["reason"]:
                skipped.setdefault(part["reason"], []).append(title)
                continue
            lead = f"{title} ({_NOUNS.get(size, size)}: {part[size]:,})" if size else title
            for words, key, null in measures:
                drawn = part.get(null)
                beside = (
                    [f"{_number(drawn['low'])} to {_number(drawn['high'])}", _number(drawn["p"])] if drawn else ["", ""]
                )
                rows.append([lead, words, _number(_at(part, key)), *beside])
                lead = ""
                if drawn and drawn.get("reason"):
                    notes.append(f"No p is given for {title.lower()}: {drawn['reason']}.")
            notes += _origin(part)
        notes += [f"Not run ({', '.join(titles).lower()}): {why}." for why, titles in skipped.items()]
        header = ["part", "measure", "value", "95% of null", "p"]
        note = " ".join(filter(None, notes if rows else notes[1:]))
        found.append(TextTable(dimension.title(), header if rows else [], rows, [2, 3, 4], note))
        found += _details(dimension, summary[dimension])
    return found


def _text_heading(summary: AnalysisSummary) -> Iterator[str]:
    if text := summary.text:
        line = f"{count(text['texts'], 'text')}: {text['empty']:,} empty, {text['non_latin']:,} not in Latin script."
        line += f" Sample: {text['sample']:g}, seed {text['seed']}." if text["sample"] < 1 else ""
        yield line + (f" Embeddings: {text['embedder']['name']}." if text["embedder"] else "")


def _side_by_side(one: AnalysisSummary, other: AnalysisSummary) -> TextTable:
    paths = {name: f"summary.{name}" for summary in (one, other) for name in summary.get("summary", ())}
    paths |= {f"{key.upper()} {name}": f"mass.{key}.value" for key, (name, _) in PRIORS.items()}
    paths |= {f"Graph: {name}": f"mass.graph.{name}.value" for name in METRICS}
    for path, (title, _, measures) in _TEXT_MEASURES.items():
        paths |= {f"{title}: {words}": f"{path}.{key}" for words, key, _ in measures}
    rows = [[name, _number(_at(one, path)), _number(_at(other, path))] for name, path in paths.items()]
    states, bins = (f"{one[key] or 'none'}; {other[key] or 'none'}" for key in ("state", "bin"))
    note = f"P1 to P4 depend on each one's state ({states}) and bins ({bins})."
    rows = [row for row in rows if row[1:] != ["n/a", "n/a"]]
    return TextTable("Side by side", ["measure", one.name, other.name], rows, [1, 2], note)


def _details(dimension: str, parts: dict[str, Any]) -> Iterator[TextTable]:
    if dimension == "norms" and not parts["clusters"]["reason"]:
        keys = ["posts", "clusters", "size", "authors", "non_latin", "coherence", "whole_coherence"]
        verdicts, every = parts["templates"].get("verdicts", {}), parts["clusters"]["communities"]
        rows = [
            [row["community"][:40], *(_number(row[key]) for key in keys), verdicts.get(row["community"]) or "n/a"]
            for row in every[:30]
        ]
        header = ["community", *keys[:4], "non-Latin", "coherence", "of all posts", "judged"]
        note = "From size to coherence: the most coherent cluster." + " The largest 30 are shown." * (len(every) > 30)
        yield TextTable("Communities", header, rows, list(range(1, 8)), note)
    if dimension == "emotion" and not (labels := parts["labels"])["reason"]:
        rows = [
            [label, choice, _number(share), _number(labels["comments"][label][choice])]
            for label in ("sentiment", "emotion")
            for choice, share in labels["posts"][label].items()
        ]
        if rows := [row for row in rows if row[2:] != ["n/a", "n/a"]]:
            yield TextTable("Sentiment and emotions", ["label", "value", "posts", "comments"], rows, [2, 3])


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


def _number(value: float | None) -> str:
    if value is None or isinstance(value, int):
        return "n/a" if value is None else f"{value:,}"
    if abs(value) < 1e-9:  # What is left of rounding.
        return "0.000"
    return f"{value:,.{3 if abs(value) >= 0.001 else 1 - floor(log10(abs(value)))}f}"


def _p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else _number(p)


def p_is(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {_number(p)}"
