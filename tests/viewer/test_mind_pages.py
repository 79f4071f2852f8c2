"""The Agent and Pair pages: an agent's graph, steps and ties, and what it was asked afterwards."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel

import careb
from careb import Module, Question
from careb.testing import ScriptedModel
from tests.providers.server import Say, Server
from tests.test_anonymous import theft
from tests.viewer.conftest import serving

pytestmark = pytest.mark.browser
AWKWARD = "-O'Neil $HOME & <i>co"
OWN = f"""
from pydantic import BaseModel
from careb import Agent, Ask, Scenario, World

class Vote(BaseModel):
    yes: bool

class Poll(World):
    reflects = False

    def round(self, society):
        for _ in range(2):
            yield [Ask(name, "vote", "Well?", Vote, lambda mind: Vote(yes=True)) for name in society.names]

scenario = Scenario("poll", world=Poll(), agents=[Agent({AWKWARD!r})], rounds=1)
"""


class Grudges(BaseModel):
    foe: str


class Feud(Module):
    name, output, prompt, keeps_ties = "feud", Grudges, "Whom do you hate?", True

    def rule(self, mind):
        """Everyone hates Bo."""
        return Grudges(foe="An" if mind.name == "Bo" else "Bo")

    def apply(self, mind, output):
        mind.set_closeness(output.foe, 2)

    def measure_pairs(self, output):
        return {output.foe: {"level": 2}}


def spiteful(prompt, answer):
    if "levels" in answer:
        return answer | {"levels": dict.fromkeys(answer["levels"], 1)}
    if "goals" in answer:
        return answer | {"goals": 'A "full" barn.', "plan": "Sow early."}
    return None


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, load = tmp_path_factory.mktemp("minds"), careb.load_scenario

    def run(name, scenario):
        return careb.run(scenario, out=folder / f"{name}.careb", progress=False)

    rules = run("rules", load("hamlet", rounds=6))
    rules.why("An", 3, progress=False)
    hide = rules.table("events").query("round == 3 and kind == 'proposal' and actor != target").index[0]
    force = {"labour": {"plan": {"A": 0, "B": 100, "C": 0}}}
    rules.fork(3, agent="An", force=force, hide=hide, out=folder / "fork.careb", progress=False)
    model = run("model", load("hamlet", rounds=2, sub_rounds=1, edge_slope=1, model=ScriptedModel(spiteful)))
    model.why("An", 2, samples=3, progress=False)
    model.interview({"trust": Question("Do you trust <b>Bo</b>?", scale=(1, 5))}, after=1, agents="An", progress=False)
    run("feud", load("hamlet", rounds=1, sub_rounds=0, modules=[Feud()]))
    run("loop", load("second-thoughts", rounds=2))
    run("gate", load("strong-feelings", rounds=1, sub_rounds=0))
    run("recall", load("commons", rounds=3, recall="retrieval"))
    run("influence", load("influence", size=8, rounds=2))
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with serving(folder) as served:
        yield served


@pytest.fixture
def go(page, url):
    def visit(run, view="agent", at=url, **parts):
        page.evaluate("document.querySelector('main')?.setAttribute('aria-busy', 'true')")
        page.goto(f"{at}#{urlencode({'run': run, 'view': view, **parts})}")
        page.wait_for_selector("main[aria-busy=false]")
        return page.locator("main")

    return visit


def as_a_shell_reads(command):
    printed = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True, check=True)
    return printed.stdout.splitlines()


def test_a_stored_explanation_has_its_sentences_bars_intervals_and_noise(go, folder):
    found = careb.Run(folder / "model.careb").table("explanations").query("shift > 0")
    why = go("model", agent="An", round=2).locator("#why")
    expect(why).to_contain_text(f"nothing left out shifts it by {found['noise'].iloc[0]:.2f}")
    track = why.locator(".track").first
    bar, whisker, noise = (track.locator(part).bounding_box() for part in (".shift", ".range", ".noise"))
    first = found.iloc[0]
    drawn = [whisker["x"], whisker["x"] + whisker["width"], noise["x"]]
    scaled = [(x - bar["x"]) / bar["width"] * first["shift"] for x in drawn]
    assert scaled == pytest.approx([first["low"], first["high"], first["noise"]], abs=0.01)
    assert why.locator(".shift").count() == len(found) + 1
    assert why.locator(".command").count() == 0

    cause = careb.Run(folder / "rules.careb").table("explanations").iloc[0]
    main = go("rules", agent="An", round=2)
    expect(main.locator("#why .command")).to_contain_text("--agent An --round 2 --step labour")
    main.locator("#why").get_by_role("link", name="round 3").click()
    expect(main.locator(".causes")).to_contain_text(re.compile(rf"^{cause['cause']}\D*{cause['shift']:.2f} matters"))


def test_a_stored_interview_is_shown_after_its_round(go, folder):
    [answer] = careb.Run(folder / "model.careb").table("interviews")["answer"]
    interview = go("model", "society").locator(".card", has_text="Asked afterwards")
    interview.locator("dd").first.get_by_role("link", name="An").click()
    card = interview.page.locator("#interview")
    expect(card.locator("b")).to_have_text("Do you trust <b>Bo</b>?")
    expect(card.locator(".speech")).to_have_text(str(answer))
    assert "--after 2 --agent An --ask" in go("model", agent="An", round=2).locator("#interview .command").inner_text()


def test_the_commands_on_the_page_make_what_is_missing(go, page, cli):
    Path("own.py").write_text(OWN)
    careb.run("own.py", out="my run.careb")
    with serving("my run.careb") as url, Server() as server:
        main = go("my run", at=url)
        main.locator(".act").first.get_by_text("Why?").click()
        why = main.locator(".act .command").inner_text().replace("FILE", "own.py")
        ask = main.locator("#interview .command").inner_text().replace("FILE", "own.py")
        ask = ask.replace("PROVIDER:NAME", f"openai:m --base-url {server.url()}")
        for command in (why, ask):
            program, *arguments = as_a_shell_reads(command)
            assert (program, cli(*arguments).code) == ("careb", 0)
        page.reload()
        expect(main.locator(".explanation h3")).to_have_text("vote#1")
        expect(main.locator("#why .command")).to_contain_text("--step 'vote#2' --scenario FILE")
        expect(main.locator("#interview .answer")).to_contain_text("openai:m")


def test_a_forced_step_and_a_hidden_event_are_marked(go, folder):
    main = go("fork", agent="An", round=3)
    forced = main.locator(".act", has_text="forced by the fork")
    expect(forced.locator(".head b")).to_have_text("labour")
    assert forced.get_by_text("Why?").count() == 0
    hidden = (
        careb.Run(folder / "rules.careb").table("events").query("round == 3 and kind == 'proposal' and actor != target")
    )
    marked = go("fork", "round", round=3).locator(".deed", has_text="hidden by the fork")
    expect(marked).to_have_text(f"{hidden['actor'].iloc[0]} {hidden['text'].iloc[0]} hidden by the fork")


def lit(main, part):
    return set(main.locator(f".graph .{part}.taken title").all_text_contents())


def test_the_graph_shows_the_path_of_each_pass(go, folder):
    main = go("loop", agent="Ada", round=2)
    path = "draft → criticise → revise → criticise → revise → criticise → decide → act"
    expect(main.locator(".path")).to_have_text(path)
    assert "revise → criticise" in lit(main, "edge")
    main.get_by_role("button", name="end of round").click()
    assert lit(main, "node") == {"empathy", "ethics", "identity", "guilt"}

    steps = careb.Run(folder / "gate.careb").table("steps")
    judges = set(steps.query("step == 'ethics'")["agent"])
    for name, taken in ((min(judges), "ethics"), (min(set(steps["agent"]) - judges), "identity")):
        main = go("gate", agent=name)
        assert {edge for edge in lit(main, "edge") if edge.startswith("empathy")} == {f"empathy → {taken}"}
        assert {"calm", "strong feeling"} <= set(main.locator(".graph .edge text").all_text_contents())

    main = go("rules", agent="An")
    assert lit(main, "node") == {"empathy", "ethics", "identity", "bdi"}
    main.get_by_role("button", name="labour").click()
    assert lit(main, "edge") == {"__start__ → act", "act → __end__"}


def test_what_was_recalled_is_listed(go, folder):
    recalled = careb.Run(folder / "recall.careb").trace("Ada", 3)[0].input["recalled"]
    act = go("recall", agent="Ada", round=3).locator(".act").first
    act.get_by_text(f"Recalled {len(recalled)} memories").click()
    expect(act.locator(".recalled dd")).to_have_text([text for _, text in recalled])


def test_a_models_goals_and_plan_are_told(go):
    expect(go("model", agent="An").locator("#step-bdi")).to_contain_text(
        re.compile('WantedA "full" barn.*PlannedSow early')
    )


@pytest.mark.parametrize(("provider", "tokens"), [("openai", " (37 tokens)"), ("ollama", "")])
def test_a_models_reasoning_is_shown(go, provider, tokens):
    thought = "If I defect,\n<they> will too."
    with Server() as server:
        server.always = lambda request: Say(thinking=thought, reasoning_tokens=37)
        dilemma = careb.load_scenario("dilemma", rounds=1, opponent="tit-for-tat")
        careb.run(dilemma, model=f"{provider}:m", base_url=server.url(provider), out="run.careb")
    with serving("run.careb") as url:
        main = go("run", at=url)
        main.get_by_text(f"The model's reasoning{tokens}").click()
        assert main.locator("pre.reasoning").text_content() == thought


@pytest.mark.parametrize("parts", [{"agent": "Zed"}, {"view": "pair", "agent": "An", "other": "Zed"}])
def test_an_unknown_agent_gets_a_message(go, parts):
    expect(go("rules", **parts).get_by_role("alert")).to_contain_text("no agent named “Zed”")


def test_a_pair_says_that_a_move_was_a_draw_or_that_the_floor_held(go, folder):
    fall = careb.Run(folder / "rules.careb").table("pairs").query("closeness_after != closeness_before").iloc[0]
    main = go("rules", "pair", agent=fall["agent"], other=fall["other"], round=fall["round"])
    said = [f"A rule gave the level {fall['closeness_after']}. A random draw", "The draw moved it."]
    expect(main.locator(".cause")).to_contain_text(said)

    main = go("model", "pair", agent="An", other="Bo", round=1)
    expect(main.get_by_role("heading", name="Round 1")).to_contain_text("5 → 3")
    floored = "It gave Bo 1, but kin never fall below 3, so the tie is 3."
    expect(main.locator(".cause")).to_have_text(["A model gave the level 1.", floored])
    expect(go("model", "pair", agent="An", other="Dana", round=1).locator(".cause")).to_have_count(1)


def test_a_users_module_that_keeps_ties_is_explained_alike(go):
    expect(go("feud", "pair", agent="An", other="Bo").locator(".cause")).to_have_text(
        ["A rule gave the level 2. Everyone hates Bo.", "It gave Bo 2, but kin never fall below 3, so the tie is 3."]
    )


def test_a_matrix_cell_opens_its_own_round(go, page):
    go("model", "society", round=2).locator("a[href*='agent=An&other=Bo&']").click()
    expect(page.get_by_role("heading", name="Round")).to_have_text(re.compile(r"Round 2\sstayed at 3"))
    page.locator(".move").click()
    expect(page.get_by_role("heading", name="Round")).to_have_text(re.compile(r"Round 1\s5 → 3"))


def test_the_situation_is_what_the_agent_was_told_before_it_acted(go, folder):
    stock = careb.Run(folder / "recall.careb").table("rounds").set_index("round")["stock"]
    situation = go("recall", agent="Ada", round=3).locator("#situation")
    expect(situation).to_contain_text(re.compile(rf"^Situation before it acted.*fish in the lake{int(stock[2])}people"))
    situation.get_by_text("After round 3").click()
    expect(situation.locator("details dd").first).to_have_text(str(int(stock[3])))

    opinion = careb.Run(folder / "influence.careb").table("agent_rounds")["opinion"][0]
    values = go("influence", agent="P1", round=2).locator("#situation").locator("dd, b").all_inner_texts()
    views = [json.loads(value.replace("−", "-")) for value in values]
    assert views[0] == round(100 * opinion)
    assert all(isinstance(view, int) for view in views)


def test_an_anonymous_act_has_its_actor_in_the_round_and_none_in_a_witness_s_pages(page):
    careb.run(theft(1), out="theft.careb")
    with serving("theft.careb") as url:
        page.goto(url)
        page.get_by_role("link", name="Round", exact=True).click()
        expect(page.locator("li.deed", has_text="robbed An")).to_contain_text(["Bo robbed An anonymous"])
        page.get_by_role("link", name="An", exact=True).first.click()
        page.get_by_text("that it witnessed").click()
        expect(page.locator("li.deed", has_text="robbed An")).to_have_text(["Someone robbed An"])
