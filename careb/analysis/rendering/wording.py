"""An analysis's summary as lines and tables of text, for a terminal or a notebook."""

from math import floor, log10
from typing import Any, NamedTuple

from careb.analysis.summary import AnalysisSummary
from careb.formatting.text import count
from careb.metrics.mass.graphs import METRICS
from careb.metrics.mass.network import PRIORS
from careb.stats.paired import ALPHA

MAX_NOTES = 10
_MEASURES = {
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


class Section(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    right: list[int]
    note: str = ""


def heading(summary: AnalysisSummary) -> list[str]:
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


def sections(summary: AnalysisSummary) -> list[Section]:
    found = []
    if summary.summary is not None:
        rows = [[name, figure(value)] for name, value in summary.summary.items()]
        found.append(Section("Platform", ["figure", "value"], rows, [1]))
    if summary.arms is not None:
        keys = ("runs", "texts", "similarity", "conflict")
        rows = [[arm["arm"], *(figure(arm[key]) for key in keys)] for arm in summary.arms]
        note = "Means over runs of the similarity to the persona, and of the share of texts in conflict."
        found.append(Section("Arms", ["arm", *keys], rows, [1, 2, 3, 4], note))
    if summary.mass is not None:
        found += [*(_priors(summary.mass) if summary.bin else []), _graph(summary.mass)]
    return [section for section in found if section.rows]


def _priors(mass: dict[str, Any]) -> list[Section]:
    priors, nulls, tests = [], [], []
    for key in PRIORS:
        prior, label = mass[key], key.upper()
        meaning = f"missing: {prior['reason']}" if prior["reason"] else _MEASURES[key]
        priors.append([f"{label} {prior['name']}", figure(prior["value"]), meaning])
        for null in filter(None, (prior["null"], prior.get("unmatched_null"))):
            how = f"missing: {null['reason']}" if null["reason"] else f"{null['statistic']}; {null['method']}"
            span = "n/a" if null["reason"] else f"{figure(null['low'])} to {figure(null['high'])}"
            nulls.append([label, figure(null["observed"]), span, p_value(null["p"]), how])
        tests += [[label, _TESTS[name], _outcome(test)] for name, test in prior["tests"].items()]
    note = "Means over bins. {hub:,} hubs, {mid:,} mid, {periphery:,} periphery.".format(**mass["partition"])
    if (drift := mass["p4"])["bins"]:
        note += f" W1 is over {drift['drift_threshold']:g} in {drift['bins_over_threshold']} of {drift['bins']} bins."
    if (tested := (mass["p3"]["null"] or {}).get("observed")) is not None:
        note += (
            f" P3 has two statistics: this plain slope, {figure(mass['p3']['value'])}, and the slope with each agent's "
            f"own past held fixed, {figure(tested)}. Only the second is tested against a null, because the first also "
            "counts regression to the mean as influence."
        )
    verdicts = [[f"{key.upper()} {mass[key]['name']}", _against_null(mass[key])] for key in PRIORS]
    level = f"A prior beats its null if its p is below {ALPHA:g}. The four are not corrected for one another."
    return [
        Section("Which priors beat their null", ["prior", "finding"], verdicts, [], level),
        Section("Structural priors", ["prior", "value", "measure"], priors, [1], note),
        Section(
            "Permutation nulls",
            ["prior", "observed", "95% of null", "p", "statistic and null"],
            nulls,
            [1, 2, 3],
            f"{count(mass['nulls'], 'draw')} each.",
        ),
        Section("The paper's tests", ["prior", "test", "result"], tests, [], "Noise alone passes the tests of > 0."),
    ]


def _against_null(prior: dict[str, Any]) -> str:
    null = prior["null"]
    if reason := prior["reason"] or (null["reason"] if null else "no null was drawn"):
        return f"Not tested: {reason}."
    verdict = "Beats its null" if null["p"] < ALPHA else "Does not beat its null"
    return f"{verdict}: {null['statistic']} is {figure(null['observed'])}, {p_is(null['p'])}."


def _graph(mass: dict[str, Any]) -> Section:
    graph = [
        [
            name,
            figure(metric["value"]),
            "" if metric["rewired_sd"] is None else f"{metric['rewired_mean']:.3f} ± {metric['rewired_sd']:.3f}",
            f"missing: {metric['reason']}" if metric["reason"] else METRICS[name][0],
        ]
        for name, metric in mass["graph"].items()
    ]
    copies = f"Rewired: mean ± SD of {mass['rewirings']} graphs with the same degrees." if mass["rewirings"] else ""
    return Section("Whole graph", ["metric", "value", "rewired", "meaning"], graph, [1, 2], copies)


def figure(value: float | None) -> str:
    if value is None or isinstance(value, int):
        return "n/a" if value is None else f"{value:,}"
    if abs(value) < 1e-9:  # What is left of rounding.
        return "0.000"
    return f"{value:,.{3 if abs(value) >= 0.001 else 1 - floor(log10(abs(value)))}f}"


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else figure(p)


def p_is(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {figure(p)}"


def _outcome(test: dict[str, Any]) -> str:
    if "significant" in test:
        return f"p < 0.05 in {test['significant']} of {count(test['bins'], 'bin')}"
    if test["p"] is None:
        return "missing: it needs three bins whose values differ"
    return f"{figure(test['statistic'])}, {p_is(test['p'])}"
