"""What the pages say of a world: its topic, its questions, its colours, its newcomers and its shocks."""

import numpy as np
import pytest
from playwright.sync_api import expect
from pydantic import BaseModel

import careb
from careb import Agent, Ask, Event, Scenario, World
from careb.metrics import Display
from tests.viewer.conftest import serving
from tests.viewer.reading import go, section

pytestmark = pytest.mark.browser
ROOMS = [["hall", "yard", "yard"], ["attic", "yard", "attic"], ["yard", "cellar", "hall"]]


class Note(BaseModel):
    reason: str
    marks: dict[str, int]


class Inn(World):
    """Posts are numbered 1, 2, 3. In round 2 a spy arrives, who knows Di, and Cy answers the first post."""

    price: int = 2
    reflects = False
    display = Display(timeline="word", network="pals", role="job", thread=("id", "re"), plan="pie", shock="flood")

    def setup(self, society):
        for name in society.names:
            society.record(name, job="guest", pals=["Bo"] if name == "An" else [])

    def instructions(self, society):
        return "You stay at an inn." if society.round < 3 else "The inn is closing."

    def round(self, society):
        if society.round == 2:
            society.join(Agent("Eve"))
            society.record("Eve", job="spy", pals=["Di"])
        note = Note(reason="I give it a 2", marks={"2": 5})
        yield [Ask(name, "note", f"Well, {name}?", Note, lambda mind: note) for name in society.names]
        society.emit(Event("An", "post", "posted", quote=f"Post {society.round}", data={"id": society.round}))
        if society.round == 2:
            society.emit(Event("Cy", "reply", "replied", quote="Hear, hear.", data={"re": 1}))
        parts = ["tea", "ale"] if society.round == 1 else ["ale", "tea"]
        society.emit(Event("Bo", "meal", "drank", data={"pie": dict.fromkeys(parts, 0.5)}))
        society.record(flood=society.round > 1, price=self.price)
        for i, name in enumerate(society.names):
            room = ROOMS[society.round - 1][i % 3]
            society.record(name, word=f"w{society.round}{i}", community=room, coins=society.round * i)

    def measure_meanings(self):
        return {"flood": "the river is in the taproom"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, load = tmp_path_factory.mktemp("worlds"), careb.load_scenario
    guests = [Agent("An", group="Li"), Agent("Bo", group="Li"), Agent("Cy", group="Wu"), Agent("Di")]
    scenarios = {
        "inn": Scenario("inn", world=Inn(price=5), agents=guests, rounds=3).at(1, until=2, price=9),
        "lake": load("govsim"),
        "donors": load("donor-game", size=6, rounds=4),
        "feed": load("peer-feed", rounds=1, topic="rent-cap"),
        "sway": load("influence", size=8, rounds=4, shock_round=2, shock_rounds=2, biased=2),
    }
    for name, scenario in scenarios.items():
        careb.run(scenario, out=folder / f"{name}.careb", progress=False)
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with serving(folder) as served:
        yield served


def nodes(page):
    """By name, each agent's place and colour in the network."""
    script = """(all) => all.map((a) => {
      const dot = a.querySelector("circle, path"), { x, y, width, height } = dot.getBBox();
      const place = [x + width / 2, y + height / 2].map(Math.round);
      return [a.ariaLabel.split(",")[0], place, getComputedStyle(dot).fill];
    })"""
    found = page.get_by_role("group", name="The network").locator("a").evaluate_all(script)
    return {name: (tuple(place), colour) for name, place, colour in found}


def test_a_colour_has_one_meaning_in_the_whole_run(page, url):
    pairs = set()
    for number, rooms in enumerate(ROOMS, 1):
        go(page, url, run="inn", view="society", round=number, colour="community")
        pairs |= {(rooms[i % 3], colour) for i, (_, colour) in enumerate(nodes(page).values())}
    go(page, url, run="inn", view="society", colour="family")
    pairs |= {(family, nodes(page)[name][1]) for name, family in {"An": "Li", "Cy": "Wu"}.items()}
    words = "(all) => all.map((one) => [one.innerText, getComputedStyle(one).backgroundColor])"
    pairs |= set(map(tuple, page.locator(".cell").evaluate_all(words)))
    assert len(pairs) == len(dict(pairs)) == len({colour for _, colour in pairs}) == 4 + 2 + 14

    bars = []
    for number in (1, 2):
        go(page, url, run="inn", view="round", round=number)
        bars.append([colour for _, colour in page.locator(".plan span").evaluate_all(words)])
    assert bars[0] == bars[1][::-1] != bars[1]


def test_only_a_post_that_was_answered_is_quoted(page, url):
    go(page, url, run="inn", view="agent", agent="Bo", round=2)
    expect(page.locator("#step-note")).to_contain_text("I give it a 2")
    assert page.locator(".quoted").count() == 0
    go(page, url, run="inn", view="agent", agent="Cy", round=2)
    expect(page.locator(".quoted")).to_have_text(["An Post 1"])


def test_a_rules_decision_has_its_question(page, url, folder):
    gifts = careb.Run(folder / "donors.careb").table("events").query("round == 1 and actor == 'G1-1'")
    go(page, url, run="donors", view="agent", agent="G1-1", round=1, step="donating#1")
    questions = page.locator(".act[id^=step-donating] .question").all_inner_texts()
    assert len(questions) == 6
    assert all(f"recipient is {target}," in text for target, text in zip(gifts["target"], questions, strict=True))


def test_the_world_says_what_it_is_about_and_what_was_changed(page, url):
    for number, told in {2: "You stay at an inn.", 3: "The inn is closing."}.items():
        go(page, url, run="inn", view="society", round=number)
        expect(page.locator(".instructions")).to_have_text(told)
    expect(section(page, "The world")).to_contain_text("Its scenario sets: price 5 (default 2)")
    go(page, url, run="donors", view="society")
    expect(section(page, "The world")).to_contain_text("memory 0 (default 2) · size 6")
    go(page, url, run="feed", view="society")
    expect(section(page, "The world")).to_contain_text("topic rent-cap (default four-day-week)")
    expect(section(page, "The world").locator(".instructions, .opening")).to_contain_text("rent")


def test_a_newcomer_has_its_role_and_its_links(page, url):
    for number, links in {1: 1, 2: 2}.items():
        go(page, url, run="inn", view="society", round=number, links="neighbours")
        assert page.get_by_role("group", name="The network").locator("line").count() == links
    expect(page.get_by_role("link", name="Eve, spy").locator(".role")).to_be_visible()


def test_those_who_stay_keep_their_places_and_one_round_of_life_is_a_dot(page, url, folder):
    places = {}
    for number in range(1, 5):
        go(page, url, run="donors", view="society", round=number)
        now = {name: place for name, (place, _) in nodes(page).items()}
        assert len(set(now.values())) == 6 and np.ptp(list(now.values()), axis=0).min() > 300
        assert all(places.setdefault(name, place) == place for name, place in now.items())
    lives = careb.Run(folder / "donors.careb").table("agent_rounds")["agent"].value_counts()
    dots = page.get_by_role("img", name="resources by round").first.locator(".alone")
    assert sorted(dots.all_text_contents()) == sorted(lives.index[lives == 1])
    assert dots.first.bounding_box()["width"] > 6


def test_a_shock_is_told_in_each_of_its_rounds_with_what_it_is(page, url, folder):
    struck = careb.Run(folder / "sway.careb").table("agent_rounds").query("round == 2 and shocked")["agent"]
    told = f"From round 2 to 3, a shock strikes {', '.join(struck)}: the opinion of 2 agents is held at 1."
    for number in range(1, 5):
        go(page, url, run="sway", view="round", round=number)
        expect(page.locator(".notice")).to_have_text([told] * (number in (2, 3)))
    for number in (2, 3):
        go(page, url, run="inn", view="round", round=number)
        notice = page.locator(".notice").inner_text()
        assert "the river is in the taproom" in notice and ("price is 9" in notice) == (number == 2)


def test_a_collapsed_lake_shows_the_stock_that_was_left(page, url, folder):
    run = careb.Run(folder / "lake.careb")
    before = run.table("rounds")["stock"].iloc[-1]
    left = before - run.table("agent_rounds").query("round == @run.rounds")["catch"].sum()
    go(page, url, run="lake", view="round")
    expect(page.locator(".notice")).to_contain_text("the lake has collapsed")
    figures = page.locator(".figures > div").all_text_contents()
    assert left < 5 <= before
    assert figures[:2] == [f"{left:g}stock_left, after the fishing", f"{before:g}stock, before the fishing"]
