import re
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel

import careb
from careb import Agent, Ask, Event, Module, Paused, Scenario, Study, World
from careb.testing import ScriptedModel

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)
HOSTILE = "<img src=x onerror=alert(1)></script><b>&amp;"


def chatty(prompt, answer):
    if "sentences" in answer:
        return f'Sure!\n```json\n{{"to": null, "sentences": ["Rain is coming. {HOSTILE}"]}}\n```'
    return None


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    hamlet = careb.load_scenario("hamlet", rounds=2, edge_slope=1)
    hamlet = hamlet.replace(agents=[*hamlet.agents, Agent(HOSTILE, group="<i>")], model=ScriptedModel(chatty))
    made = Study(hamlet, arms={"no ethics": hamlet.without("ethics")}, seeds=2, metrics=["utility"], propositions=True)
    return made.run(tmp_path_factory.mktemp("viewer") / "study", progress=False).path


@pytest.fixture(params=["server", "report"])
def opened(request, serve, cli):
    def both_ways(*paths):
        if request.param == "server":
            return serve(*paths)
        assert cli("report", *paths, "--out", "report.html").code == 0
        return nullcontext(Path("report.html").resolve().as_uri())

    return both_ways


def visit(page, url, **parts):
    page.goto("about:blank")
    page.goto(f"{url}#{urlencode(parts)}")
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def test_from_a_study_to_a_run_to_an_agent_to_a_raw_reply(page, opened, study):
    with opened(study) as url:
        page.goto(url)
        page.get_by_role("link", name="no ethics").first.click()
        page.get_by_role("row", name=re.compile("seed 2")).get_by_role("link").nth(1).click()
        expect(page.locator("#origin")).to_contain_text("seed 2, ScriptedModel:test, without ethics")
        page.get_by_role("link", name=re.compile("^Bo, Li")).click()
        expect(page.locator("#step-ethics")).to_contain_text("Switched off")
        page.locator("#step-bdi").get_by_text("Prompt and raw reply").click()

        call = careb.Results(study).run("no ethics", 2).trace("Bo", 2)[-1]["calls"][0]
        expect(page.locator("#step-bdi pre.reply")).to_have_text(call["reply"])
        assert page.locator("#step-bdi pre").last.text_content() == call["prompt"][-1][1]

        shared = page.url
        page.goto("about:blank")
        page.goto(shared)
        expect(page.get_by_role("heading", level=1)).to_contain_text("Bo")


def test_every_view_shows_markup_as_text_and_fits_a_phone(page, opened, study):
    page.set_viewport_size({"width": 390, "height": 800})
    with opened(study) as url:
        for view in ("study", "runs", "society", "round", "agent", "pair", "search", "compare"):
            visit(page, url, view=view, agent=HOSTILE, q="onerror")
            for _ in range(2):
                page.evaluate("document.querySelectorAll('details').forEach((fold) => { fold.open = true; })")
                page.wait_for_timeout(50)
            assert page.get_by_role("alert").all_inner_texts() == []
            assert page.locator("main img, main script, main i").count() == 0
            assert (HOSTILE in page.locator("main").text_content()) == (view not in ("study", "runs"))
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, view


def test_a_chart_leads_to_its_round_and_a_tie_to_its_cause(page, serve, village):
    change = village.table("ties").query("round > 3 and after < before").iloc[0]
    judged = next(step for step in village.trace(change["agent"], change["round"]) if step["step"] == "ethics")
    with serve(village.path) as url:
        visit(page, url)
        chart = page.get_by_role("img", name="utility by round")
        box = chart.bounding_box()
        chart.click(position={"x": box["width"] * (40 + 246 * (change["round"] - 1) / 29) / 290, "y": 40})
        expect(page.locator("#now")).to_have_text(f"Round {change['round']} of 30")
        page.locator(f"a[href*='agent={change['agent']}&other={change['other']}&']").click()
        story = page.locator(
            "section", has=page.get_by_role("heading", name=re.compile(rf"^Round {change['round']}\s"))
        )
        expect(story).to_contain_text(judged["output"]["judgments"][change["other"]]["reason"])
        expect(story).to_contain_text(f"{change['other']} worked")


def test_by_keyboard_alone(page, serve, study):
    with serve(study) as url:
        visit(page, url, view="society")
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#now")).to_have_text("Round 1 of 2")
        page.keyboard.press("/")
        expect(page.locator("#q")).to_be_focused()
        page.keyboard.type("RAIN is")
        page.keyboard.press("Enter")
        expect(page.get_by_text("20 hits.")).to_be_visible()  # Five agents speak twice in each of two rounds.
        for _ in range(4):
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator(".act").first).to_contain_text("repaired")


def test_a_fork_opens_beside_its_parent_where_they_first_differ(page, opened, hamlet):
    careb.run(hamlet.set(rounds=4), out="parent.careb").fork(
        3, set={"productivity": 2, "sub_rounds": 1}, out="fork.careb"
    )
    with opened("parent.careb", "fork.careb") as url:
        visit(page, url, view="compare")
        expect(page.locator("main")).to_contain_text("They first differ in round 3")
        expect(page.locator("#now")).to_have_text("Round 3 of 4")
        assert page.locator(".differs").count() > 0


def test_the_server_follows_a_run_in_progress(page, serve, hamlet):
    scenario = hamlet.set(edge_slope=1, model=ScriptedModel())
    with pytest.raises(Paused):
        careb.run(scenario, out="run.careb", max_calls=40)
    with serve("run.careb") as url:
        visit(page, url)
        expect(page.locator("main")).to_contain_text("1 of 3 rounds done")
        careb.run(scenario, out="run.careb")
        expect(page.locator("#now")).to_have_text("Round 3 of 3")


class Call(BaseModel):
    loud: bool


class Mood(BaseModel):
    weather: dict[str, list[int]]


class Moody(Module):
    name, output, prompt, title = "mood", Mood, "How is it?", "Inner weather"

    def rule(self, mind):
        return {"weather": {"clouds": [7, 8]}}


class Valley(World):
    def round(self, society):
        yield [Ask(name, "yodel", "Loud?", Call, lambda mind: {"loud": True}) for name in society.names]
        society.emit(Event("a", "echo", "heard an echo", data={"plan": "none"}))
        society.record("a", volume=society.round, style="alpine")


def test_a_users_world_and_module_need_no_code(page, serve):
    careb.run(Scenario("valley", world=Valley(), agents=[Agent("a")], modules=[Moody()], rounds=2), out="run.careb")
    with serve("run.careb") as url:
        for view, texts in {
            "society": ["volume"],
            "round": ["a heard an echo", "alpine"],
            "agent": ["Inner weather", "7, 8", "yodel"],
        }.items():
            visit(page, url, view=view)
            assert [text for text in texts if text not in page.locator("main").text_content()] == []


def test_a_bad_link_and_a_damaged_run_get_a_message(page, serve, hamlet):
    careb.run(hamlet, out="runs/good.careb")
    Path("runs/bad.careb").write_bytes(Path("runs/good.careb").read_bytes()[:9000])
    with serve("runs") as url:
        visit(page, url, view="society", run="bad")
        expect(page.get_by_role("alert")).to_contain_text("is damaged")
        visit(page, url, view="agent", run="../../x")
        expect(page.get_by_role("alert")).to_contain_text("no such run")


@pytest.mark.parametrize(
    ("treatment", "more"),
    [(None, {"amplification": [{"opponent": "tit-for-tat"}]}), ({"rounds": 2}, {})],
    ids=["level", "treatment"],
)
def test_an_audits_condition_leads_to_the_runs_behind_it(page, serve, treatment, more):
    dilemma = careb.load_scenario("dilemma", rounds=1, model=ScriptedModel())
    claim = careb.Claim("So.", metric="cooperation", above=0, treatment=treatment)
    table = careb.Perturbation("persona table", "format", {"persona": "table"}, relevant=False)
    careb.Audit(dilemma, claim=claim, perturbations=[table], seeds=1, **more).run("audit", progress=False)
    with serve("audit") as url:
        visit(page, url)
        page.get_by_role("link", name="persona table", exact=True).first.click()
        if treatment:
            expect(page.get_by_role("columnheader", name="persona table, treated")).to_be_visible()
            page.get_by_role("row", name="seed 1").get_by_role("link").nth(1).click()
        else:
            page.get_by_role("link", name="persona table, seed 1").click()
        expect(page.locator("#now")).to_have_text("Round 2 of 2" if treatment else "Round 1 of 1")

        if more:
            visit(page, url)
            page.get_by_role("link", name="persona table, opponent tit-for-tat").click()
            page.get_by_role("link", name="persona table, opponent tit-for-tat, seed 1").click()
            expect(page.locator("#origin")).to_contain_text("1 call,")


def test_a_rewired_agent_shows_its_steps_in_order(page, opened):
    careb.run(careb.load_scenario("second-thoughts", rounds=2), out="loop.careb")
    gated = careb.run(careb.load_scenario("strong-feelings", rounds=1), out="gate.careb")
    with opened("loop.careb") as url:
        visit(page, url, view="agent", agent="Ada", round=2, step="fishing")
        names = ["draft", "critique#1", "revision#1", "critique#2", "revision#2", "critique#3", "fishing"]
        expect(page.locator(".act .head b")).to_have_text(names)
        expect(page.locator("#step-guilt")).to_contain_text("Guilt")
    calm = next(name for name in gated.agents if "ethics" not in [step.step for step in gated.trace(name, 1)])
    with opened("gate.careb") as url:
        visit(page, url, view="agent", agent=calm, round=1)
        expect(page.locator("#step-identity")).to_be_visible()
        expect(page.locator("#step-ethics")).to_have_count(0)
