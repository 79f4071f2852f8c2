"""The pages of studies, audits, comparisons and analyses."""

import re
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

import careb
from careb import Agent, Audit, Claim, Paused, Perturbation, Scenario, Study, World, arms
from careb.testing import ScriptedModel
from tests.viewer.reading import address, cells, go, section, tab

pytestmark = pytest.mark.browser
QUIET = {"workers": 1, "progress": False}


def length(run):
    return run.rounds


@pytest.fixture(scope="module")
def factorial(tmp_path_factory):
    hamlet = careb.load_scenario("hamlet", rounds=2)
    grid = arms.factorial(hamlet, ethics=[True, False], sub_rounds=[2, 1])
    study = Study(hamlet, arms=grid, metrics=["utility", length], seeds=2)
    return study.run(tmp_path_factory.mktemp("viewer") / "factorial", **QUIET)


def game(script=None, seeds=2):
    """Two calls a round."""
    dilemma = careb.load_scenario("dilemma", rounds=2, model=ScriptedModel(script))
    return Study(dilemma, arms={"again": {"resample": 1}}, metrics=["cooperation"], seeds=seeds)


def test_a_main_effect_sets_runs_side_by_side_that_differ_in_it_alone_and_they_stay(page, serve, factorial):
    with serve(factorial.path) as url:
        for contrast, difference in {
            "ethics: off vs on": ["module ethics", "on", "off"],
            "sub_rounds: 1 vs 2": ["sub_rounds", "2", "1"],
        }.items():
            for couple in (0, 1):
                go(page, url, view="contrast", arm=contrast, metric="utility")
                page.get_by_role("row", name="seed 2").get_by_role("link", name="side by side").nth(couple).click()
                assert cells(section(page, "How they were set up")) == [difference]
        chosen = address(page)
        assert "baseline" not in chosen["run"] + chosen["beside"]  # Which is what Compare would choose by itself.
        tab(page, "round")
        page.locator("main a.who").first.click()
        tab(page, "compare")
        assert cells(section(page, "How they were set up")) == [difference]
        assert (address(page)["run"], address(page)["beside"]) == (chosen["run"], chosen["beside"])
        go(page, url, view="compare", beside="gone")
        expect(page.get_by_role("alert")).to_contain_text("no such run")


def test_a_study_defines_its_metrics_and_warns_of_too_few_seeds(page, serve, factorial):
    control = factorial.runs().query("arm == 'baseline'")["utility"].mean()
    with serve(factorial.path) as url:
        go(page, url)
        expect(page.locator(".banner")).to_contain_text("2 pairs cannot give a sign-flip p below 0.5.")
        rows = cells(section(page, "Contrasts"))
        assert rows[0] == ["utility mean utility per agent and round"]
        assert float(rows[1][2]) == pytest.approx(control, abs=0.005)
        assert ["length a function in the study's own file"] in rows


def test_a_contrasts_metric_is_charted_in_the_runs_that_it_leads_to(page, serve, factorial):
    with serve(factorial.path) as url:
        for metric, courses in {"utility": 1, "length": 0}.items():
            go(page, url, view="contrast", arm="ethics: off vs on", metric=metric)
            link = page.get_by_role("row", name="seed 1").get_by_role("link").first
            value = link.text_content()
            link.click()
            shown = page.locator("#metric .value").inner_text()
            assert float(shown) == pytest.approx(float(value), abs=0.0051)
            expect(page.locator("#metric").get_by_role("img", name=f"{metric} by round")).to_have_count(courses)
            expect(page.locator("#metric .spot")).to_have_count(8)
            expect(page.locator("#metric .chosen")).to_have_attribute("title", f"baseline, seed 1: {shown}")


def test_intervals_and_verdicts_are_on_a_phones_screen(page, serve, factorial):
    page.set_viewport_size({"width": 390, "height": 800})
    with serve(factorial.path) as url:
        for parts in ({}, {"view": "contrast", "arm": "ethics: off vs on", "metric": "utility"}):
            go(page, url, **parts)
            found = page.locator("main .forest, main .tag, main td:not(:empty)")
            boxes = found.evaluate_all("(all) => all.map((one) => one.getBoundingClientRect().toJSON())")
            assert len(boxes) > 20 and all(0 <= box["left"] < box["right"] <= 390 for box in boxes)


def test_numbers_have_one_format(page, serve, factorial):
    written = {-2.4e-4: "−0.00024", 0.012: "+0.012", 9.5e-17: "0", 3: "+3", 1234.56: "+1,234.6", 2.5e-7: "+0.00000025"}
    written |= {half: f"{half:+.3f}" for half in (0.4175, 0.0625, 0.1875)}  # As the terminal rounds them.
    with serve(factorial.path) as url:
        go(page, url)
        assert page.evaluate("(all) => all.map((one) => number(one, true))", list(written)) == list(written.values())


def test_a_study_without_its_runs_says_that_their_files_are_missing(page, serve, factorial):
    shutil.copytree(factorial.path, "copy", ignore=shutil.ignore_patterns("runs"))
    with serve("copy") as url:
        go(page, url, view="runs")
        expect(page.locator(".banner")).to_contain_text("File missing for 8 of 8 runs")
        assert {row[-1] for row in cells(section(page, "Runs"))} == {"file missing"}
        go(page, url, view="society")
        expect(page.get_by_role("alert")).to_contain_text("file is missing")


def test_a_stopped_study_says_how_far_why_and_how_to_go_on(page, serve):
    def agreeable(prompt, answer):
        return answer | {"action": "cooperate"}

    with pytest.raises(Paused):
        game(agreeable, seeds=3).run("study", max_calls=14, **QUIET)
    with serve("study") as url:
        go(page, url)
        banner = page.locator(".banner").first
        for words in ("Stopped at 3 of 6 runs", "The budget of 14 calls is spent.", "same careb ablate command"):
            expect(banner).to_contain_text(words)
        assert cells(section(page, "Contrasts"))[1][-1] == "unclear (provisional)"
        go(page, url, view="compare", run="baseline.2", beside="again.2")
        expect(page.locator("main")).to_contain_text(
            "They agree up to round 1, and it is too early to say more. again, seed 2 is unfinished, at 1 of 2 rounds."
        )


def test_a_running_study_counts_its_runs_and_a_finished_one_gains_seeds(page, serve):
    held, released = threading.Event(), threading.Event()

    def waiting(prompt, answer):
        held.set()
        released.wait(60)

    game().run("study", **QUIET)
    with serve("study") as url:
        go(page, url)
        expect(page.get_by_role("heading", level=1)).to_have_text("study complete")
        more = threading.Thread(target=game(waiting, seeds=3).run, args=[Path("study").resolve()], kwargs=QUIET)
        more.start()
        try:
            assert held.wait(60)
            expect(page.locator(".banner").first).to_contain_text("Running, 4 of 6 runs")
        finally:
            released.set()
            more.join()
        expect(page.get_by_role("heading", level=1)).to_have_text("study complete")
        assert cells(section(page, "Contrasts"))[1][5] == "3"


def test_a_withheld_verdict_is_explained(page, serve):
    game(lambda prompt, answer: "no JSON", seeds=1).run("study", fallback="rules", **QUIET)
    with serve("study") as url:
        go(page, url)
        expect(section(page, "Contrasts").locator(".reason").first).to_contain_text("over the limit of 10%")
        expect(section(page, "Failed answers")).to_contain_text("100.0%")


def test_a_sweeps_curve_is_drawn_to_scale_and_leads_to_its_runs(page, serve):
    hamlet = careb.load_scenario("hamlet", rounds=1)
    sweep = arms.sweep(hamlet, productivity=[1, 2, 4])
    points = Study(hamlet, arms=sweep, metrics=["utility"], seeds=2).run("study", **QUIET).summary().curves
    with serve("study") as url:
        go(page, url)
        read = "(all, names) => all.map((one) => names.map((name) => Number(one.getAttribute(name))))"
        (x1, y1), (x2, y2), (x4, y4) = page.locator(".curve circle").evaluate_all(read, ["cx", "cy"])
        assert (x4 - x1) / (x2 - x1) == pytest.approx(3) and y4 < y2 < y1
        unit = (y1 - y4) / (points[2].mean - points[0].mean)
        drawn = [(low - high) / unit for low, high in page.locator(".curve a line").evaluate_all(read, ["y1", "y2"])]
        assert drawn == pytest.approx([point.high - point.low for point in points])
        page.locator(".curve circle").last.click()
        assert [row[0] for row in cells(section(page, "Runs").filter(has_text="seed 1"))] == [
            "productivity 4, seed 1",
            "productivity 4, seed 2",
        ]


def test_an_audit_card_gives_its_reasons_and_its_verdict_stands_out(page, serve):
    perturbations = [
        Perturbation("table", "format", {"persona": "table"}, relevant=False),
        Perturbation("long memory", "memory", {"memory": 50}, relevant=False),
        Perturbation("rich", "environment", {"productivity": 2}, relevant=True),
    ]
    claim, hamlet = Claim("They live.", metric="utility", above=0), careb.load_scenario("hamlet", rounds=1)
    results = Audit(hamlet, claim=claim, perturbations=perturbations, seeds=2).run("audit", **QUIET)
    with serve("audit") as url:
        go(page, url)
        status = {row[0]: row[-1] for row in cells(section(page, "Conditions"))}
        assert status["table"] == "not auditedRules read no prompts."
        assert status["long memory"] == "not auditedIt was not run, since it changed nothing in a rehearsal."
        expect(section(page, "Not audited")).to_contain_text("No perturbation was registered.instruction hierarchy")
        expect(section(page, "Audit Card")).to_contain_text("mean utility per agent and round")
        expect(section(page, "Conditions")).to_contain_text("relevantYes if the change alters the claim's context")
        size = "(one) => parseFloat(getComputedStyle(one).fontSize)"
        largest = page.locator("main *").evaluate_all(
            f"(all) => all.sort((a, b) => ({size})(b) - ({size})(a))[0].innerText"
        )
        assert largest == results.verdict


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    folder = tmp_path_factory.mktemp("family")
    hamlet = careb.load_scenario("hamlet", rounds=4).at(4, announce="Rain.")
    parent = careb.run(hamlet, out=folder / "z-parent.careb")
    parent.fork(2, without="ethics", out=folder / "a-sibling.careb")
    fork = parent.fork(2, set={"productivity": 2}, seed=9, out=folder / "fork.careb")
    fork.fork(3, without="bdi", out=folder / "b-grandchild.careb")
    careb.run(careb.load_scenario("hamlet", rounds=4), out=folder / "dry.careb")
    return folder


def test_a_fork_opens_against_its_parent(page, serve, family):
    with serve(family) as url:
        for fork, parent in {"fork": "z-parent", "a-sibling": "z-parent", "b-grandchild": "fork"}.items():
            go(page, url, view="compare", run=fork)
            expect(page.locator("#beside")).to_have_value(parent)
        go(page, url, view="compare", run="dry", beside="z-parent")
        expect(section(page, "How they were set up")).to_contain_text("Only in z-parent: From round 4 on, everyone is")


def test_two_files_open_on_what_differs_between_them(page, serve, family):
    both = [careb.Run(family / f"{name}.careb") for name in ("fork", "z-parent")]
    with serve(*(run.path for run in both)) as url:
        go(page, url)
        setup = section(page, "How they were set up")
        assert cells(setup) == [["productivity from round 2", "2", "1"]]
        expect(setup).to_contain_text("Only in fork: From round 2 on, the seed is 9.")
        expect(setup).not_to_contain_text("Rain")
        expect(page.get_by_text("only this run has the event")).to_be_visible()
        utility = [run.table("agent_rounds").query("round == 2 and agent == 'An'")["utility"].item() for run in both]
        page.get_by_text("agent by agent").click()
        by_agent = page.locator(".within > details", has_text=re.compile("^utility"))
        by_agent.click()
        name, *shown = cells(by_agent.locator("table"))[0]
        assert name == "An" and [float(text) for text in shown[:2]] == pytest.approx(utility, abs=0.005)

        go(page, url, view="compare", round=4)
        last = [run.table("ties").groupby(["agent", "other"])["after"].last() for run in both]
        levels = last[0].to_frame("fork").join(last[1], how="outer").fillna(3).astype(int).query("fork != after")
        expected = [[f"{a} → {b}", str(x), str(y)] for (a, b), x, y in levels.itertuples()]
        assert expected and sorted(cells(section(page, "Ties that differ"))) == expected


def test_an_analysis_says_which_priors_beat_their_null_and_tells_p3s_statistics_apart(page, serve):
    # Agents move towards their neighbours, and no opinion depends on a degree.
    found = careb.analyze(careb.run(careb.load_scenario("influence", rounds=12)), nulls=99, progress=False)
    found.export("analysis")
    p3 = found.summary()["mass"]["p3"]
    plain, tested = (f"{value:.3f}".replace("-", "−") for value in (p3["value"], p3["null"]["observed"]))
    with serve("analysis") as url:
        go(page, url)
        verdicts = [text for _, text in cells(section(page, "Which priors beat their null"))]
        assert verdicts[0].startswith("Does not beat its null")
        assert verdicts[2].startswith(f"Beats its null: slope, own past held fixed is {tested}, p = ")
        expect(section(page, "Structural priors")).to_contain_text(f"this plain slope, {plain}, and the slope with")
        assert not re.search(r"\de-\d", page.locator("main").inner_text())
    panel = next(one for one in found.plot().axes if one.get_title("left").startswith("P3"))
    assert [text.get_text() for text in panel.texts] == [
        f"Tested instead: slope, own past held fixed, p = {p3['null']['p']:.3f}"
    ]


class Dice(World):
    """Its score is `lift` and a little noise, which is drawn anew for each value of `lift`."""

    lift: float = 0
    base: float = 1
    reflects = False

    def round(self, society):
        yield []
        society.record(score=self.base + self.lift + society.rng(f"noise {self.lift}").uniform(-0.1, 0.1))


DICE = Scenario("dice", world=Dice(), agents=[Agent("An")], rounds=1)


def test_pairs_name_their_block_and_those_after_the_deciding_look_are_not_counted(page, serve):
    lifts = {"clear": {"lift": 1}, "faint": {"lift": 1e-6}}
    study = Study(DICE, arms=lifts, metrics=["score"], seeds=11, looks=[9], blocks={"base": [1, 2]})
    clear = study.run("study", **QUIET).summary().contrasts[0]
    with serve("study") as url:
        go(page, url, view="contrast", arm="clear", metric="score")
        counted, later = (cells(page.locator("table"))[part] for part in (slice(1, 19), slice(19, None)))
        assert [row[0] for row in counted[:2]] == ["base 1, seed 1", "base 2, seed 1"]
        assert (clear.n, sum(float(row[3]) for row in counted) / 18) == (9, pytest.approx(clear.mean, abs=0.005))
        assert later[0][0].startswith("Not counted") and len(later) == 1 + 4
        go(page, url, view="contrast", arm="faint", metric="score")
        assert "Not counted" not in page.locator("main").inner_text()


def test_a_treatments_effect_is_headed_so_and_its_condition_has_the_cards_status_and_interval(page, serve):
    claim = Claim("It hurts.", metric="score", treatment={"lift": -0.5}, below=0)
    rich = Perturbation("rich", "environment", {"base": 2}, relevant=True)
    Audit(DICE, claim=claim, perturbations=[rich], seeds=8).run("audit", **QUIET)
    with serve("audit") as url:
        go(page, url)
        expect(page.get_by_role("columnheader", name="effect on score, cautious 95%")).to_be_visible()
        row = cells(section(page, "Conditions"))[1]
        section(page, "Conditions").get_by_role("link", name="rich").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("rich preserved")
        total = cells(section(page, "pair by pair"))[0]
        assert (row[3], row[-1]) == (f"{total[3]} {total[-1]}", "preserved")
