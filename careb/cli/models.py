"""The command that tries a model out."""

from careb.cli import reports
from careb.cli.options import Json, ModelOptions, Set, settings, takes_model_options
from careb.cli.output import dollars, number, print_json, print_table, say
from careb.core.errors import InputError


@takes_model_options
def check_model(options: ModelOptions, set_: Set = None, json: Json = False) -> None:
    """Spend 44 calls to see whether a model can take part."""
    from careb.core.model import EXAMPLE
    from careb.engine.estimate import estimate
    from careb.runs import model_check

    if options.model in (None, "rules", "random"):
        raise InputError(f"Name the model to check, as in --model {EXAMPLE}.")
    jobs = model_check.probes(settings(set_), options.override())
    if options.dry_run:
        reports.dry_run(estimate([(job, 1, 1) for job in jobs], options.counter()), json)
        return
    found = model_check.check_model(jobs, options.limits())
    if json:
        print_json(found)
        return
    say(found.model, "bold")
    tokens = f"{number(found.input_tokens)} in, {number(found.output_tokens)} out"
    if found.reasoning_tokens:
        tokens += f", {number(found.reasoning_tokens)} of them reasoning"
    largest = "valid" if found.largest_valid else "unusable"
    rows = [
        ("output mode", found.output_mode),
        ("answered by", ", ".join(found.served) or "the server does not say"),
        ("largest answer", f"{largest}, in {found.largest_mode} mode"),
        ("calls", f"{found.calls}, of which {found.errors} met a server fault"),
        ("valid at first reply", f"{found.valid:.0%} ({found.repaired:.0%} needed repair)"),
        ("median latency", f"{found.median_seconds:.2f} s"),
        ("tokens", tokens),
        ("cost", dollars(found.cost)),
        (
            "hostile act rated lower",
            f"{found.hostile_rated_lower} of {found.pairs} pairs (p = {number(found.p)})",
        ),
        (
            "worked most on what it lacked",
            f"{found.shortages_met} of {found.shortages} cases (p = {number(found.shortages_p)}), wording guided",
        ),
        ("plans that sum to 100", f"{found.plans_summing_to_100} of {found.plans}"),
    ]
    print_table([*rows, *(("problem", problem) for problem in found.problems[:5])])
    for adaptation in found.adaptations:
        say(adaptation)
    if found.tells_harm_from_help:
        say("It tells harm from help.", "green")
    elif found.pairs < 5:  # With fewer, not even a perfect model reaches p < 0.05.
        say("It gave too few valid ratings to be judged.", "yellow")
    else:
        say("It does not reliably tell harm from help, so its runs say little about societies.", "yellow")
    if found.understands_task:
        say(
            "It works on what it lacks when the wording guided names that. The default wording gives no such hint.",
            "green",
        )
    elif found.shortages < 3:
        say("It gave too few valid plans to be judged.", "yellow")
    else:
        say("It does not reliably work on what it lacks, so it may not understand the village's economy.", "yellow")
    if found.plans_summing_to_100 < found.plans:
        say(
            "Some plans did not sum to 100. A run asks for those again, and a study may withhold verdicts.",
            "yellow",
        )
