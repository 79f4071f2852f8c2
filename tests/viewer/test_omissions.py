"""Where a page picks, merges or sums up, what is left must still be true."""

import sqlite3
from pathlib import Path

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel

import careb
from careb import Agent, Ask, Event, Scenario, World
from careb.metrics import Display
from careb.testing import ScriptedModel
from tests.viewer.conftest import serving
from tests.viewer.reading import cells, go, section

pytestmark = pytest.mark.browser
FIRST_RELEASE = Path(__file__).parents[1] / "data/format-1/hamlet.careb"


class Consent(BaseModel):
    yes: bool


class Ward(World):
    """An loves Bo, who hates An. An coughs at Bo, and everyone's `state` is a word."""

    coughs: int = 3
    display = Display(timeline="state")

    def setup(self, society):
        society.set_closeness("An", "Bo", 5)
        society.set_closeness("Bo", "An", 1)

    def round(self, society):
        for step in ("wash", "rest"):
            yield [Ask("An", step, "Will you?", Consent, lambda mind: Consent(yes=True))]
        for _ in range(self.coughs):
            society.emit(Event("An", "cough", "coughed", target="Bo"))
        for name in society.names:
            society.record(name, state="ill" if name == "An" else "well")


WARD = Scenario("ward", world=Ward(), agents=[Agent(name) for name in ("An", "Bo", "Cy")], rounds=2).set(modules="bdi")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wards")
    for name, scenario in {"mild": WARD, "grave": WARD.set(coughs=7), "brief": WARD.set(rounds=1)}.items():
        careb.run(scenario, out=folder / f"{name}.careb", progress=False)
    with serving(*sorted(folder.glob("*.careb")), FIRST_RELEASE) as served:
        yield served


def test_opposite_feelings_are_both_drawn_and_a_measure_may_have_any_name(page, url):
    go(page, url, run="mild", view="society")
    lines = page.get_by_role("group", name="The network").locator("line")
    assert lines.evaluate_all("(all) => all.map((line) => line.hasAttribute('stroke-dasharray'))") == [False, True]
    expect(section(page, "Network").locator(".legend span:not(.dot)")).to_have_text(["state ill", "state well"])
    expect(section(page, "Over time")).to_have_count(0)  # It measures no number.


def test_compare_counts_repeated_events_and_names_the_release(page, url):
    go(page, url, run="mild", view="compare", beside="grave")
    assert [section(page, name).locator(".differs").count() for name in ("mild", "grave")] == [0, 4]
    go(page, url, run="mild", view="compare", beside="hamlet")
    assert ["careb", careb.__version__, "0.1.0"] in cells(section(page, "How they were set up"))


def test_an_agents_few_deeds_and_decisions_are_all_shown_and_a_selection_says_so(page, url):
    go(page, url, run="mild", view="agent", agent="An", round=1)
    expect(section(page, "What it saw and did").locator("> .events .deed")).to_have_count(3)
    expect(section(page, "Action, in round 2").locator(".act b")).to_have_text(["wash", "rest"])
    go(page, url, run="grave", view="agent", agent="An", round=1)
    expect(section(page, "What it saw and did")).to_contain_text("2 of its 7 deeds")
    go(page, url, run="hamlet", view="agent", agent="An", round=1)
    expect(section(page, "Action, in round 2")).to_contain_text("the last of 3 decisions")
    ties = page.locator("#step-identity").inner_text()
    assert ties.index("Because") < ties.index("how it came to this")  # One reason is given for all its ties.


def test_an_earlier_runs_world_and_a_single_round_claim_no_more_than_the_file_holds(page, url):
    go(page, url, run="hamlet", view="society")
    expect(section(page, "The world")).to_contain_text("holds no instructions")
    expect(section(page, "The world")).to_contain_text("sub_rounds 1 (today's default 2)")
    go(page, url, run="brief", view="society")
    page.get_by_text("Graph-level metrics").click()
    chart = page.get_by_role("img", name="interactions by round")
    dot, label = chart.locator("circle").bounding_box(), chart.get_by_text("round 1").bounding_box()
    assert label["x"] < dot["x"] < label["x"] + label["width"]


def test_the_header_names_the_run_on_show_and_no_other(page, url, monkeypatch):
    def fail(run):
        raise sqlite3.OperationalError("disk I/O error")

    go(page, url)
    expect(section(page, "Runs in brief.careb and 3 more")).to_be_visible()
    go(page, url, run="grave", view="round")
    expect(page.locator("#origin")).to_have_text("grave · ward, seed 1, rules")
    page.set_viewport_size({"width": 390, "height": 800})
    go(page, url, run="hamlet", view="round")
    assert page.locator("#origin").evaluate("(line) => line.scrollWidth <= line.clientWidth")  # It ends in "2 failed".
    monkeypatch.setattr("careb.viewer.run_data.overview", fail)
    go(page, url, run="mild", view="round")
    expect(page.get_by_role("alert")).to_contain_text("disk I/O error")
    assert page.locator(".banner").count() == 0 and "hamlet" not in page.locator("header").inner_text()


def test_a_withheld_cause_is_not_said_to_shift_nothing(page, serve):
    def script(prompt, answer):
        return {"yes": True} if "Hm." in prompt else "Hm."

    run = careb.run(WARD, model=ScriptedModel(lambda p, a: script(p, a) if "yes" in a else None), out="run.careb")
    withheld = [cause for cause in run.why("An", 2, samples=2, progress=False).causes if cause.withheld]
    assert withheld and not any(cause.shift for cause in withheld)
    with serve("run.careb") as served:
        go(page, served, view="agent", agent="An", round=2)
        expect(page.locator(".causes .tag")).to_have_text(["withheld"] * len(withheld))
