"""How runs read in a terminal."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from careb.cli.output import dollars, print_json, print_table, say, suggest
from careb.formatting.text import count, inline

if TYPE_CHECKING:
    from careb.engine.estimate import Estimate, Tally
    from careb.formatting.documents import TextTable
    from careb.runs.run import Run
    from careb.runs.summary import Summary
    from careb.studies.results import Results


def run(result: "Run", json: bool, detail: Literal["none", "headline", "all"]) -> None:
    from careb.runs.run import catalogue_of
    from careb.runs.summary import failures_line, origin_line, served_lines

    if json:
        print_json(result.summary())
        return
    tables = catalogue_of(result).tables
    say(origin_line(tables), "bold")
    progress = f"{result.rounds} of {count(tables.scenario['rounds'], 'round')}"
    say(f"{result.status.capitalize()}: {progress}, {count(len(result.agents), 'agent')}, in {result.path}")
    if tables.ending is not None:
        say(f"The world ended it: {tables.ending}")
    if tables.turnover.joined or tables.turnover.left:
        say(f"Of these agents, {len(tables.turnover.joined):,} joined, and {len(tables.turnover.left):,} left.")
    if calls := failures_line(tables.file):
        say(calls)
    for line in served_lines(tables.file):
        say(line)
    if detail == "none":
        return
    if detail == "all":
        _origin(result.summary())
    for title, family in catalogue_of(result).families(headline=detail == "headline"):
        rows = [
            (name, found.value, found.meaning) for name, found in family.items() if detail == "all" or found.headline
        ]
        if rows:
            say(f"\n{title}" if detail == "all" else "", "bold")
            print_table(rows, right=[1])
    if result.rounds and (here := tables.present(shown := min(result.rounds, 12))):
        suggest("trace", result.path, "--agent", here[0], "--round", shown)
        if detail == "headline":
            suggest("show", result.path, lead="  or:")


def _origin(summary: "Summary") -> None:
    from careb.runs.summary import changes_in_words

    if summary.message:
        say(summary.message, "yellow")
    say(f"Made by careb {summary.careb}; digest {summary.digest[:16]}")
    settings = {
        key: value
        for key, value in summary.settings.items()
        if key not in ("model", "judge", "off", "schedule", "interventions", "fitted")
    }
    parts = [
        settings.pop("world"),
        *settings.pop("modules"),
        settings.pop("presentation"),
        *([settings.pop("recall")] if "recall" in settings else []),
        {"$type": "Scenario", **settings},
    ]
    say("\nSettings", "bold")
    for part in parts:
        values = {key: value for key, value in part.items() if key[0] != "$" and (key != "model" or value)}
        text = inline(values) if values else "no settings"
        say(f"  {part.get('$type') or part['$code']}: {text if len(text) < 400 else text[:400] + '...'}")
    for sentence in changes_in_words(summary.settings):
        say(f"  {sentence}")
    if summary.usage:
        say("\nCalls", "bold")
        keys = ("model", "step", "output_mode", "calls", "input_tokens", "cached_tokens", "output_tokens")
        rows = [[*(row[key] for key in keys), row.reasoning_tokens, dollars(row.cost)] for row in summary.usage]
        header = ["model", "step", "mode", "calls", "tokens in", "cached", "out", "reasoning", "cost"]
        print_table(rows, header, range(3, 9))
        _price_sources(row.priced_by for row in summary.usage)


def study(results: "Results", json: bool) -> None:
    from careb.runs.summary import NO_MODEL
    from careb.studies.results import findings_of
    from careb.studies.tables import replies_line, tables

    summary = results.summary()
    if json:
        print_json(summary)
        return
    say(findings_of(results).caption, "bold")
    done = sum(arm.runs for arm in summary.arms)
    say(f"{results.status.capitalize()}: {done} of {count(len(summary.runs), 'run')}, in {results.path}")
    if replies := replies_line(summary):
        say(replies)
    if summary.changes:
        say(
            f"Since it was registered: {'; '.join(summary.changes)}. The verdicts allow for that; the p-values do not.",
            "yellow",
        )
    print_tables([*tables(summary), *findings_of(results).code_tables()])
    lost = ("failed", "paused") if summary.status == "failed" else ("failed",)
    for failed in [run for run in summary.runs if run.status in lost][:5]:
        say(f"Failed: {failed.file}: {failed.message}", "red")
    if set(summary.models) <= NO_MODEL:
        say("\nNo language model took part, so this is not evidence about language models.", "yellow")
    if (results.path / "tables").is_dir():
        plots = "the response curves" if summary.curves else "any forest plot"
        say(f"\nThe tables as CSV, Markdown and LaTeX, and {plots}, are in {results.path / 'tables'}.")


def print_tables(tables: Iterable["TextTable"]) -> None:
    for table in tables:
        say(f"\n{table.title}", "bold")
        print_table(table.rows, table.header, table.right)
        if table.note:
            say(f"  {table.note}", "dim")


def dry_run(estimate: "Estimate", json: bool) -> None:
    if json:
        print_json(estimate)
        return
    if not estimate.calls:
        say("Dry run: this would call no model, and cost nothing.")
        return
    say("Dry run: nothing was called or written.", "bold")
    _dry_run_steps(estimate)
    if estimate.cost is None:
        say("The price is unknown. Give --price IN,OUT in US dollars per million tokens.")
    else:
        _price_sources(estimate.priced_by.values())
        say(f"If every reply ran to its token limit: {dollars(estimate.max_cost)}.")
    assumed = estimate.assumptions
    runs = f", in up to {assumed['workers']} runs" * (assumed["workers"] > 1)
    say(
        f"\nIt would take about {_duration(estimate.hours)}, if a reply begins after {assumed['latency']:g} s and "
        f"comes at {assumed['tokens_per_second']:g} tokens a second, with up to "
        f"{count(assumed['concurrency'], 'call')} at once{runs}. --assume changes the first two."
    )
    if estimate.alternatives:
        say()
        rows = [
            (one.change, one.calls, dollars(one.cost), _saving(one.cost, estimate.cost), _duration(one.hours), one.flag)
            for one in estimate.alternatives
        ]
        print_table(rows, ["with", "calls", "cost", "saves", "time", "how"], range(1, 5))
    reasoning = "" if assumed["reasoning_tokens"] else ", reasoning"
    say(f"\nRules stood in for the model. Wordier answers{reasoning} and second attempts add to this.")
    if estimate.ended_early:
        say("On rules the world ended before its last round. A model may last longer, and so cost more.", "yellow")


def _dry_run_steps(estimate: "Estimate") -> None:
    """The dearest first or, with no price, those with the most tokens."""

    def size(tally: "Tally") -> float:
        return tally.cost or 0 if estimate.cost else tally.input_tokens + tally.output_tokens

    keys = ("calls", "input_tokens", "cached_tokens", "output_tokens")
    steps = [*sorted(estimate.steps.items(), key=lambda step: -size(step[1])), ("total", estimate)]
    rows = [
        (step, *(tally[key] for key in keys), dollars(tally.cost), f"{size(tally) / size(estimate):.0%}")
        for step, tally in steps
    ]
    print_table(rows, ["step", "calls", "tokens in", "cached", "out", "cost", "share"], range(1, 7))


def _saving(cost: float | None, whole: float | None) -> str:
    return "" if cost is None or not whole else f"{1 - cost / whole:z.0%}"


def _duration(hours: float | None) -> str:
    if hours is None:
        return "unknown"
    return f"{hours:,.1f} hours" if hours >= 1 else count(max(1, round(hours * 60)), "minute")


def _price_sources(sources: Iterable[str | None]) -> None:
    for source in sorted(set(filter(None, sources)) - {"given"}):
        say(f"Prices are from {source}; --price overrides them.")


def story(text: str) -> None:
    say(text, highlights={r"(?m)^\S.*": "bold", r"(?m)^  >.*": "cyan", r"(?m)^ +\|.*": "dim"})


def files(paths: list[Path], json: bool) -> None:
    if json:
        print_json({"files": [str(path) for path in paths]})
    else:
        say(f"Wrote to {paths[0].parent}: {', '.join(path.name for path in paths)}")
