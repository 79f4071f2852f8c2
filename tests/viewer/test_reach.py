"""Search, runs that change while they are shown, and moving about."""

import json
import re
from pathlib import Path
from urllib.parse import unquote_plus

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel

import careb
from careb import Agent, Ask, Event, Scenario, World
from careb.testing import ScriptedModel
from careb.viewer.page import write_report
from careb.viewer.site import Site
from tests.viewer.reading import address, cells, go, tab

pytestmark = pytest.mark.browser


def talker(prompt, answer):
    if "sentences" in answer:
        return {"to": None, "sentences": ["Frost came early.", "Été (so short) is over."]}
    if "judgments" in answer:
        return {
            "judgments": {name: {"reason": 'A "lazy" one.', "verdict": "repressive"} for name in answer["judgments"]}
        }
    return {"answer": "I miss the sea."} if "answer" in answer else None


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    hamlet = careb.load_scenario("hamlet", rounds=2, edge_slope=1, sub_rounds=1).at(2, announce="A comet!")
    model = ScriptedModel(talker)
    run = careb.run(hamlet, model=model, out=tmp_path_factory.mktemp("talk") / "talk.careb")
    run.interview("What do you miss?", after=1, agents="Bo", progress=False)
    return careb.Run(run.path)


def report_of(path):
    write_report(Site([Path(path)]), Path("report.html"), 20, lambda done: None)
    return Path("report.html").resolve().as_uri()


def hits(page, url, query, **more):
    go(page, url, view="search", q=query, **more)
    return [row[:2] for row in cells(page.locator("#found"))]


def test_what_is_on_screen_is_found_in_the_server_and_in_a_report_alike(page, serve, talk):
    def searches(url):
        go(page, url, view="agent", agent="An", round=1)
        verdict = re.search(r"condemn\w+", page.locator("#step-ethics").inner_text(), re.IGNORECASE)[0]
        prompt = talk.trace("An", 1)[0].calls[0].prompt[0][1].splitlines()[0]
        queries = ["EARLY.  été (so", "comet", verdict[:7], '"lazy" one', "miss the sea", prompt, "no such words"]
        return [hits(page, url, query) for query in queries] + [hits(page, url, "frost", by="Bo")]

    with serve(talk.path) as url:
        served = searches(url)
    speeches, announced, verdicts, reasons, answers, prompts, nothing, narrowed = served
    assert sorted(speeches) == [[name, f"round {number}, speech"] for name in talk.agents for number in (1, 2)]
    assert [name for name, _ in announced] == ["the world"]
    assert verdicts == reasons and {where for _, where in verdicts} == {"round 1, ethics", "round 2, ethics"}
    assert answers == [["Bo", "round 1, interview"]]
    assert ["An", "round 1, speech"] in prompts and nothing == []
    assert narrowed == [["Bo", "round 1, speech"], ["Bo", "round 2, speech"]]
    assert searches(report_of(talk.path)) == served


def test_a_hits_page_marks_it_and_scrolls_to_it(page, serve, talk):
    page.set_viewport_size({"width": 390, "height": 500})
    with serve(talk.path) as url:
        for query, where in {"early. Été": ".act", "lazy": "#step-ethics", "Dana worked": "li"}.items():
            go(page, url, view="search", q=query)
            page.locator(".hit").last.click()
            marks = page.locator(f"{where} mark")
            expect(marks.first).to_be_in_viewport()
            assert query in " ".join(" ".join(marks.all_text_contents()).split())
            assert page.evaluate("scrollY") > 0 or where == "li"  # An agent's own deeds head its page.
        tab(page, "search")
        expect(page.locator("#q")).to_have_value("Dana worked")


def test_a_slow_search_shows_work_and_drops_the_old_hits(page, serve, talk):
    held = []
    with serve(talk.path) as url:
        assert hits(page, url, "frost")
        page.route(re.compile("texts"), lambda route: held.append(route))
        page.locator("#q").fill("comet")
        with page.expect_request(re.compile("texts")):
            page.keyboard.press("Enter")
        expect(page.locator("#found")).to_have_text("Searching…")
        held[0].continue_()
        expect(page.locator("#found")).to_contain_text("1 hit.")


class Word(BaseModel):
    word: str


class Square(World):
    def round(self, society):
        answers = yield [Ask(name, "call", "?", Word, lambda mind: {"word": "hello"}) for name in society.names]
        society.emit(Event(society.names[-1], "shout", "shouted", quote=f"{len(answers)} of us!", witnesses=[]))


def test_search_among_600_agents_takes_one_request(page, serve):
    careb.run(Scenario("square", world=Square(), agents=[Agent(f"p{i}") for i in range(600)], rounds=1), out="a.careb")
    with serve("a.careb") as url:
        go(page, url, view="search")
        asked = []
        page.on("request", lambda request: asked.append(json.loads(unquote_plus(request.url.partition("=")[2]))[0]))
        assert hits(page, url, "600 of us") == [["p599", "round 1, shout"]]
        assert [kind for kind in asked if kind != "etag"] == ["texts"]
        assert len(hits(page, url, "hello")) == 200
        expect(page.locator("#found")).to_contain_text("The first 200 hits.")


def labour_reason(run, number):
    return next(step.output["reason"] for step in run.trace("An", number) if step.step == "labour")


def test_a_run_made_anew_is_never_mixed_with_the_old_one(page, serve, hamlet):
    def remake(seed):
        Path("run.careb").unlink(missing_ok=True)
        return careb.run(hamlet, seed=seed, out="run.careb")

    old = labour_reason(remake(1), 3)
    with serve("run.careb") as url:
        go(page, url, view="society")
        page.route(re.compile("etag"), lambda route: None)  # So that only the next page's own request can tell.
        new = labour_reason(remake(2), 3)
        go(page, url, view="agent", agent="An", step="labour")
        assert "seed 2" in page.locator("#origin").inner_text()
        assert new != old and new in page.locator("main").inner_text()


def test_a_finished_run_that_is_extended_or_explained_shows_it(page, serve, hamlet):
    run = careb.run(hamlet.set(rounds=2), out="run.careb")
    with serve("run.careb") as url:
        go(page, url, view="search", q="Without", by="An")
        expect(page.locator("#found")).to_contain_text("0 hits.")
        run.why("An", 2, "labour", progress=False)
        expect(page.locator(".hit")).to_have_text(["round 2, why this labour"])
        go(page, url, view="society")
        run.extend(3, progress=False)
        expect(page.locator("#now")).to_have_text("Round 3 of 3")


def test_a_new_round_keeps_the_search_box_open_steps_and_the_focus(page, serve, hamlet):
    steps = careb.stream(hamlet.set(rounds=4), out="run.careb")

    def finish(number):
        next(step for step in steps if step.round > number)

    finish(1)
    with serve("run.careb") as url:
        go(page, url, view="agent", agent="An")
        expect(page.locator(".banner")).to_have_text("Running: 1 of 4 rounds done.")
        inputs = page.locator("#step-bdi summary", has_text="Inputs")
        inputs.click()
        finish(2)
        expect(page.locator("#now")).to_have_text("Round 2 of 2")
        expect(page.locator("#step-bdi details[open] dl").first).to_be_visible()
        expect(inputs).to_be_focused()

        page.keyboard.press("/")
        expect(page.locator("#q")).to_be_focused()
        page.keyboard.type("half tyed")
        for _ in range(2):
            page.keyboard.press("ArrowLeft")
        finish(3)
        expect(page.locator(".banner")).to_contain_text("3 of 4")
        page.keyboard.type("p")
        expect(page.locator("#q")).to_have_value("half typed")
        steps.close()
        expect(page.locator(".banner")).to_contain_text("Stopped: 3 of 4 rounds done.")


def test_arrows_keep_steps_open_and_tabs_keep_the_agent_the_pair_and_the_round(page, serve, talk):
    with serve(talk.path) as url:
        go(page, url, view="agent", agent="Bo", other="Dana", round=2)
        page.locator("summary", has_text=" decisions").click()
        page.locator(".act").nth(1).get_by_text("Prompt and raw reply").click()
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#now")).to_have_text("Round 1 of 2")
        expect(page.locator("pre.reply")).to_have_text([talk.trace("Bo", 1)[1].calls[0].reply])

        page.keyboard.press("/")
        expect(page.locator("#q")).to_be_focused()
        for name in ("society", "round", "pair"):
            tab(page, name)
        expect(page.get_by_role("heading", level=1)).to_have_text("How Bo feels about Dana")
        assert address(page)["round"] == "1"
