"""Dry runs: dollars after caching, hours, and what the cheaper choices would save."""

from pathlib import Path

import pytest

import careb
from careb.core.model import EXAMPLE, EXAMPLES
from tests.benchmarks import prices

TEN_SECONDS = {"latency": 10, "tokens_per_second": 1e9}


@pytest.mark.slow
@pytest.mark.parametrize("reflection", prices.REFLECTIONS)
@pytest.mark.parametrize("provider", prices.RULES)
def test_its_dollars_are_those_that_a_simulated_provider_bills(provider, reflection):
    hamlet = careb.load_scenario("hamlet", rounds=3, reflection=reflection)
    assert prices.dry_run_over_bill(hamlet, provider, concurrency=1) == pytest.approx(1, abs=0.05)


def test_a_cache_is_read_only_where_the_provider_has_one_and_the_prefix_is_still_there():
    hamlet = careb.load_scenario("hamlet", rounds=2)
    claude = careb.estimate(hamlet, model=EXAMPLES["anthropic"])
    assert claude.steps["bdi"].cached_tokens > claude.steps["bdi"].input_tokens / 4
    local = careb.estimate(hamlet, model=careb.Model("openai:m", base_url="http://127.0.0.1:21300/v1"))
    assert local.cached_tokens == 0
    # At one call in ten minutes, nothing lasts from one round to the next.
    slow = careb.estimate(hamlet, model=EXAMPLES["anthropic"], assume={"latency": 600}, concurrency=1)
    assert slow.steps["speech"].cached_tokens == 0


@pytest.mark.parametrize(
    ("settings", "limits", "seconds"),
    [
        ({}, {}, 3 * 10),  # Two agents move side by side, in each of three rounds.
        ({}, {"concurrency": 1}, 6 * 10),
        ({}, {"rpm": 2}, 6 * 30),
        ({"modules": "all"}, {}, 3 * 5 * 10),  # The modules follow one another.
        ({"modules": "all", "reflection": "one-call"}, {}, 3 * 2 * 10),
    ],
)
def test_hours_follow_the_chain_of_calls_and_the_limits(settings, limits, seconds):
    game = careb.load_scenario("dilemma", rounds=3, **settings)
    assert careb.estimate(game, model=EXAMPLE, assume=TEN_SECONDS, **limits).hours * 3600 == pytest.approx(seconds)


def test_reasoning_adds_to_the_output_and_to_the_time():
    game = careb.load_scenario("dilemma", rounds=3)
    plain, more = (careb.estimate(game, model=EXAMPLE, assume={"reasoning_tokens": n}) for n in (0, 600))
    assert more.output_tokens - plain.output_tokens == 6 * 600
    assert (more.hours - plain.hours) * 3600 == pytest.approx(3 * 600 / 60)


def test_a_study_takes_the_time_of_its_runs_over_its_workers(cli):
    Path("suite.py").write_text(
        "import careb\n"
        'study = careb.Study(careb.load_scenario("dilemma", rounds=3), arms={"cool": {"temperature": 0.1}}, seeds=10)'
    )
    command = ["ablate", "suite.py", "--model", "openai:any", "--out", "s", "--dry-run", "--json"]
    command += [f"--assume={key}={value}" for key, value in TEN_SECONDS.items()]
    for flags, seconds in ([], 20 * 30 / 4), (["--workers", 10], 20 * 30 / 10), (["--concurrency", 2], 120 * 10 / 2):
        assert cli(*command, *flags).json["hours"] * 3600 == pytest.approx(seconds)


def test_each_alternative_is_what_a_dry_run_with_that_change_gives():
    game, large = careb.load_scenario("dilemma", rounds=10, modules="all"), careb.Model("openai:gpt-5.5")
    changed = {
        "the flex tier": game.replace(model=large.replace(tier="flex")),
        "one-call reflection": game.replace(model=large, reflection="one-call"),
        f"{EXAMPLE} for the modules": game.replace(
            model=large, modules=[m.replace(model=EXAMPLE) for m in game.modules]
        ),
    }
    alternatives = careb.estimate(game, model=large).alternatives
    assert [one.change for one in alternatives] == list(changed)
    for one in alternatives:
        whole = careb.estimate(changed[one.change])
        assert (one.calls, one.cost) == (whole.calls, pytest.approx(whole.cost, rel=0.1))
        assert one.change not in [other.change for other in whole.alternatives]
    assert not careb.estimate("dilemma", model=EXAMPLES["ollama"]).alternatives  # No flex, and no modules.


def test_the_report_puts_the_dearest_step_first_and_states_its_assumptions(cli):
    command = ("run", "dilemma", "--rounds", 2, "--set", "modules=all", "--model", EXAMPLE)
    steps = cli(*command, "--dry-run", "--json").json["steps"]
    text = cli(*command, "--dry-run", "--assume", "latency=7").out
    assert text.splitlines()[2].split()[0] == max(steps, key=lambda step: steps[step]["cost"])
    assert "after 7 s" in text and "--tier flex" in text and "--set reflection=one-call" in text
    assert "Add --dry-run" in cli(*command, "--assume", "latency=7").err
    assert "latency" in cli(*command, "--dry-run", "--assume", "latenzy=7").err
