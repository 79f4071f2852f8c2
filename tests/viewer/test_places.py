"""Each step, event and answer has one address, and the reader keeps their place."""

import pytest
from playwright.sync_api import expect

import careb
from careb.testing import ScriptedModel
from tests.viewer.conftest import serving
from tests.viewer.reading import address, cells, go, section

pytestmark = pytest.mark.browser


def repetitive(prompt, answer):
    if "sentences" in answer:
        return {"to": None, "sentences": ["Frost came early."]}
    if "suggestions" in answer:
        return answer | {"plan": dict.fromkeys(answer["plan"], 0), "suggestions": []}
    return {"answer": "I miss the sea."} if "answer" in answer else None


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    hamlet = careb.load_scenario("hamlet", rounds=3, edge_slope=1)
    out = tmp_path_factory.mktemp("places") / "talk.careb"
    run = careb.run(hamlet, model=ScriptedModel(repetitive), out=out, progress=False)
    run.interview(["What do you miss?", "And what else?"], after=1, agents="Bo", progress=False)
    return run


@pytest.fixture(scope="module")
def url(talk):
    with serving(talk.path) as served:
        yield served


def clears_the_header(page, element):
    expect(element).to_be_in_viewport()
    return element.bounding_box()["y"] >= page.locator("header").bounding_box()["height"] - 1


def test_go_there_shows_the_step_each_time(page, url):
    page.set_viewport_size({"width": 1280, "height": 500})
    go(page, url, view="agent", agent="An", round=1)
    for number in (2, 3):
        page.get_by_role("link", name="Go there").click()
        expect(page.locator("#now")).to_have_text(f"Round {number} of 3")
        step = section(page, "What it saw and did").locator(".act", has_text="labour")
        assert clears_the_header(page, step)


def test_hits_that_are_alike_lead_each_to_its_own_place(page, url):
    page.set_viewport_size({"width": 1280, "height": 400})
    for query, agent, parts, wanted in (("frost came", "An", ".act", [0, 2]), ("the sea", "Bo", ".answer", [0, 1])):
        for hit, place in enumerate(wanted):
            go(page, url, view="search", q=query, by=agent)
            page.locator(".hit").nth(hit).click()
            expect(page.locator(parts).nth(place)).to_be_focused()
            expect(page.locator(parts).nth(place).locator("mark").first).to_be_in_viewport()
    go(page, url, view="search", q="frost came", by="An")
    links = page.locator(".hit").evaluate_all("(all) => all.map((one) => one.href)")
    assert len(set(links)) == len(links) == 6
    expect(page.locator(".hit").nth(1)).to_have_text("round 1, speech#2")


def test_choosing_an_agent_searches_for_what_is_in_the_box(page, url):
    go(page, url, view="search", q="frost")
    page.locator("#q").fill("the sea")
    page.locator("#by").select_option("Bo")
    expect(page.locator(".hit")).to_have_text(["round 1, interview"] * 2)


def test_back_returns_to_the_same_place_among_the_hits(page, url):
    page.set_viewport_size({"width": 1280, "height": 400})
    go(page, url, view="search", q="frost")
    hit = page.locator(".hit").nth(20)
    hit.scroll_into_view_if_needed()
    before = hit.bounding_box()["y"]
    hit.click()
    expect(page.locator("#tab-agent")).to_have_attribute("aria-current", "page")
    page.go_back()
    expect(hit).to_be_focused()
    assert page.evaluate("scrollY") > 0 and hit.bounding_box()["y"] == pytest.approx(before, abs=1)


def test_asked_afterwards_opens_at_the_interview(page, url):
    go(page, url, view="society")
    section(page, "Asked afterwards").get_by_role("link", name="Bo").click()
    assert clears_the_header(page, page.locator("#interview"))


def test_in_a_narrow_window_the_keys_follow_the_page(page, url):
    page.set_viewport_size({"width": 390, "height": 600})
    go(page, url, view="agent", agent="An", round=2)
    page.locator("#agent").focus()
    page.keyboard.press("Tab")
    expect(section(page, "What it saw and did").locator(":focus")).to_have_count(1)
    page.get_by_role("link", name="Go there").focus()
    for _ in range(25):
        page.keyboard.press("Shift+Tab")
        assert clears_the_header(page, page.locator(":focus"))

    go(page, url, view="round", round=2)
    page.get_by_text("By agent").click()
    page.locator(".outcome a").first.focus()
    page.keyboard.press("ArrowRight")
    page.wait_for_function("() => document.querySelector('.outcome .scroll')?.scrollLeft > 0")
    assert address(page)["round"] == "2"


def test_a_plan_of_zeros_is_none(page, url, talk):
    assert talk.trace("An", 1)[1].output["plan"] == {"A": 0, "B": 0, "C": 0}
    go(page, url, view="agent", agent="An", round=1, step="proposal#1")
    expect(page.locator(".act:focus dt:text-is('plan') + dd")).to_have_text("none")


def test_a_tie_that_stayed_has_the_numbers_of_its_own_draw(page, serve, village):
    steps = {step.step: step.output for step in village.trace("An", 1)}
    felt = [one for action, one in steps["empathy"]["ratings"].items() if action.startswith("Dara: ")]
    scores = [[(one[scale] - 3) / 2 for scale in ("evaluation", "status", "power")] for one in felt]
    conduct = sum(good + respect - max(0, force - max(0, respect)) / 2 for good, respect, force in scores) / len(felt)
    verdict = {"approbatory": 1, "restorative": -0.25, "repressive": -1}
    earned = 3 + conduct + verdict[steps["ethics"]["judgments"]["Dara"]["verdict"]]
    assert "Dara" not in steps["identity"]["reason"]
    with serve(village.path) as served:
        go(page, served, view="pair", agent="An", other="Dara", round=1)
        story = section(page, "Round 1")
        chance = 0.3 * min(1, 5 - earned)
        expect(story).to_contain_text(f"stood at 5 and earned {earned:.2f}, so the chance of a step was {chance:.0%}.")
        assert steps["identity"]["reason"] not in story.inner_text()
        assert story.locator(".told .level").count() == 0 < len(cells(story))
