"""The Society and Round pages tell each world as its display says."""

import re
import tarfile
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

import careb
from careb import Agent, Event, Scenario, World
from careb.metrics import Display
from tests.viewer.conftest import serving

pytestmark = pytest.mark.browser
STATIC = Path(careb.__file__).parent / "viewer" / "static"
FIRST_RELEASE = {
    "village": ".plan",
    "dilemma": ".cell",
    "influence": "[aria-label='opinion by round']",
    "echo-chamber": ".post",
    "peer-feed": ".tally",
}
OVERLAPS = """(names) => {
  const boxes = names.map((name) => name.getBoundingClientRect());
  const meet = (a, b) => a.left + 1 < b.right && b.left + 1 < a.right && a.top + 1 < b.bottom && b.top + 1 < a.bottom;
  return boxes.flatMap((a, i) => boxes.slice(0, i).filter((b) => meet(a, b))).length;
}"""


class Camp(World):
    """In round 2 Bo leaves and Cy comes, between two things that nobody does. It ends in round 4 of 30."""

    food: int = 1

    def round(self, society):
        if society.round == 2:
            society.emit(Event(None, "weather", "A storm passed."))
            society.leave("Bo")
            society.join(Agent("Cy", group="Li"))
            society.emit(Event(None, "weather", "The sun came out."))
        yield []
        for name in society.names:
            society.emit(Event(name, "song", "sang"))
            society.record(name, food=self.food)
        if society.round == 4:
            society.end("winter has come")


class Forum(World):
    """It shares no word with a built-in world."""

    reflects = False
    display = Display(
        timeline="mood",
        network="pals",
        role="troll",
        thread=("ref", "re"),
        folded=["glance"],
        stage="act_no",
        plan="pie",
    )

    def setup(self, society):
        society.record("An", pals=["Bo", "Cy"])

    def round(self, society):
        yield []
        if society.round == 1:
            society.emit(Event("An", "rant", "ranted", quote="<b>Tea</b> is best.", data={"ref": 1}))
        else:
            society.emit(Event("Bo", "glance", "glanced", data={"re": 1}))
            society.emit(Event("Bo", "cheer", "cheered", target="An", benefit=1, data={"re": 1}))
            society.emit(Event("Cy", "retort", "retorted", target="An", quote="Coffee!", data={"re": 1, "ref": 2}))
        society.emit(Event("Bo", "toast", "raised a toast", data={"act_no": 7}))
        for name in society.names:
            society.record(name, mood="sour" if name == "Cy" else "sweet")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, load = tmp_path_factory.mktemp("stories"), careb.load_scenario
    campers = [Agent("An", group="Li"), Agent("Bo", group="Li"), Agent("Di")]
    posters = [Agent("An"), Agent("Bo"), Agent("Cy", traits={"troll": True})]
    scenarios = {
        "camp": Scenario("camp", world=Camp(), agents=campers, rounds=30).at(2, until=3, food=0),
        "forum": Scenario("forum", world=Forum(), agents=posters, rounds=2),
        "influence": load("influence", size=12, rounds=12),
        "dilemma": load("dilemma", opponent="tit-for-tat"),
        "echo": load("echo-chamber", size=40, rounds=3, activation=0.8),
        "feed": load("peer-feed", feed="single-source", rounds=2),
        "karate": load("karate", rounds=1, sub_rounds=0),
        "town": load("town", size=600, rounds=1, sub_rounds=0, modules=[]),
    }
    for name, scenario in scenarios.items():
        made = careb.run(scenario, out=folder / f"{name}.careb", progress=False)
        if name == "camp":
            made.fork(3, without="ethics", out=folder / "fork.careb", progress=False)
    with tarfile.open(Path(__file__).parents[1] / "data/releases/0.1.0/stored.tar.xz") as stored:
        for name in FIRST_RELEASE:
            (folder / f"old-{name}.careb").write_bytes(stored.extractfile(name).read())
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with serving(folder) as served:
        yield served


@pytest.fixture
def go(page, url):
    def visit(run, view, **parts):
        page.evaluate("document.querySelector('main')?.setAttribute('aria-busy', 'true')")
        page.goto(f"{url}#{urlencode({'run': run, 'view': view, **parts})}")
        page.wait_for_selector("main[aria-busy=false]")
        assert page.get_by_role("alert").all_inner_texts() == []
        return page.locator("main")

    return visit


def titles(main):
    return main.locator("h2").all_inner_texts()


def network(main):
    return main.get_by_role("group", name="The network")


def drawn(main):
    return network(main).locator("a").evaluate_all("(all) => all.map((a) => a.ariaLabel.split(',')[0])")


def test_the_absent_are_not_drawn_and_saw_nothing(go):
    assert drawn(go("camp", "society", round=1)) == ["An", "Bo", "Di"]
    main = go("camp", "society", round=3)
    assert drawn(main) == ["An", "Di", "Cy"]
    assert not re.search("Bo", main.get_by_role("group", name="Closeness matrix").text_content())
    assert "Bo" not in go("camp", "agent", agent="An", round=3).locator(".rings").text_content()

    expect(go("camp", "agent", agent="Bo", round=3)).to_contain_text("Bo left in round 2.")
    expect(go("camp", "agent", agent="Cy", round=1)).to_contain_text("Cy joins only in round 2.")
    expect(go("camp", "pair", agent="An", other="Bo", round=4)).to_contain_text("Bo left in round 2.")
    main = go("camp", "agent", agent="Cy", round=2)
    main.get_by_text("that it witnessed").click()
    expect(main).to_contain_text("The sun came out.")
    assert "storm" not in main.text_content()


def test_a_newcomers_starting_tie_is_no_change_of_heart(go):
    main = go("camp", "pair", agent="Cy", other="An", round=2)
    expect(main).to_contain_text("It began at 5")
    assert "3 → 5" not in main.text_content()


def test_an_early_end_arrivals_and_what_nobody_did_are_told(go, page):
    main = go("camp", "round", round=2)
    assert re.search(r"Joined: Cy\s+Left: Bo", main.locator(".notice").inner_text())
    assert main.locator(".befell").all_inner_texts() == ["A storm passed.", "The sun came out."]
    expect(go("camp", "society").locator(".notice")).to_contain_text("ended the run in round 4: winter has come")
    assert "of 30" not in page.locator("body").inner_text()


def test_a_shock_and_a_fork_are_marked_at_their_rounds(go):
    main = go("fork", "society", round=3)
    chart = main.get_by_role("img", name="food by round")
    now = float(chart.locator("circle").get_attribute("cx"))
    band = [float(chart.locator(".change rect").get_attribute(key)) for key in ("x", "width")]
    assert float(chart.locator(".fork line").get_attribute("x1")) == now == pytest.approx(sum(band))
    assert band[0] == pytest.approx(40 + (now - 40) / 2)
    expect(main).to_contain_text("From round 2 to 3, food is 0.")


def test_consensus_has_one_colour_and_the_outcome_comes_first(go):
    def spread(round):
        main = go("influence", "society", round=round, colour="opinion")
        fills = network(main).locator("circle").evaluate_all("(all) => all.map((c) => getComputedStyle(c).fill)")
        colours = np.array([[float(part) for part in re.findall(r"-?[\d.]+(?:e-?\d+)?", fill)] for fill in fills])
        return np.ptp(colours, axis=0).max(), main.locator(".legend").first.inner_text()

    (first, first_key), (last, last_key) = spread(1), spread(12)
    assert last < first / 5
    assert first_key == last_key
    main = go("influence", "round", round=1)
    assert titles(main) == ["Outcome", "Everyone's opinion", "Folded away"]
    assert main.get_by_role("img", name="opinion by round").locator("path").count() == 12
    assert main.locator(".deed").count() == 0


def test_both_players_moves_are_shown_by_round(go, folder):
    events = careb.Run(folder / "dilemma.careb").table("events").sort_values(["actor", "round"])
    main = go("dilemma", "society")
    cells = main.locator(".cell").evaluate_all("(all) => all.map((a) => [a.innerText, a.style.background])")
    assert [word for word, _ in cells] == [data["action"] for data in events["data"]]
    assert len({colour for _, colour in cells}) == len({tuple(cell) for cell in cells}) == 2
    assert "Network" not in titles(main)


def test_the_echo_chamber_has_its_network_its_charts_and_its_threads(go, folder):
    run = careb.Run(folder / "echo.careb")
    main = go("echo", "society")
    assert network(main).locator("line").count() == 40 * 8 // 2
    acts, stance = run.table("agent_rounds").query("round == 3").dropna(subset="target"), run.table("agents")
    ends = [acts[end].map(stance.set_index("agent")["stance"]) for end in ("agent", "target")]
    for name, value in {
        "assortativity": np.corrcoef(*ends)[0, 1],
        "within_share": np.equal(*np.sign(ends)).mean(),
    }.items():
        shown = main.locator("figcaption", has_text=name).locator("b").inner_text()
        assert float(shown.replace("−", "-")) == pytest.approx(value, abs=1e-3)

    main, events = go("echo", "round"), run.table("events")
    assert titles(main)[0] == "Posts"
    assert "had a post shown" not in main.text_content()
    reply = events.query("round == 3 and kind == 'reply'").iloc[0]
    post = next(row for row in events.itertuples() if row.data.get("id") == reply["data"]["parent"])
    threads = main.locator(".post").all_inner_texts()
    assert any(
        text.startswith(f"{post.actor} posted") and post.quote in text and reply["quote"] in text for text in threads
    )
    assert main.locator(".tally .who").count() == len(events.query("round == 3 and kind == 'repost'")) > 0


def test_the_feed_marks_adversaries_and_counts_likes(go, folder):
    run = careb.Run(folder / "feed.careb")
    assert network(go("feed", "society")).locator(".role").count() == 4
    main, events = go("feed", "round"), run.table("events").query("round == 2")
    planted = events.query("kind == 'post'").iloc[0]
    expect(main.locator(".post", has_text=planted["quote"])).to_contain_text(f"{planted['actor']} adversary")
    likes = run.table("agent_rounds").query("round == 2 and likes > 0")["likes"]
    assert list(map(int, main.locator(".tally .good").all_inner_texts())) == sorted(likes, reverse=True)

    vote = events.query("kind == 'vote' and actor == 'Amara'").iloc[0]
    ballot = go("feed", "agent", agent="Amara").locator(".act").last.inner_text()
    assert events.query("kind == 'post'").set_index("actor")["quote"][vote["target"]] in ballot
    assert vote["text"] in ballot
    assert vote["data"]["parent"] not in ballot


def test_a_users_display_gets_the_same_pages(go):
    main = go("forum", "society")
    assert main.locator(".cell").all_inner_texts() == ["sweet"] * 4 + ["sour"] * 2
    assert (network(main).locator("line").count(), network(main).locator(".role").count()) == (2, 1)
    expect(main).to_contain_text("never recorded: pie.")
    main = go("forum", "round")
    [thread] = main.locator(".post").all_inner_texts()
    told = "An ranted in round 1 <b>Tea</b> is best. 1 cheered: Bo Cy troll retorted Coffee! 1 × glance"
    assert " ".join(thread.split()) == told
    assert main.locator("h3").all_text_contents() == ["act no 7"]


@pytest.mark.parametrize(("name", "telling"), FIRST_RELEASE.items())
def test_a_run_of_the_first_release_is_told_alike_and_fits_a_phone(go, page, name, telling):
    page.set_viewport_size({"width": 390, "height": 800})
    for view in ("society", "agent", "pair", "round"):
        main = go(f"old-{name}", view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, view
    assert main.locator(telling).count() > 0


@pytest.mark.parametrize("width", [390, 1280])
def test_no_name_covers_another(go, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    for view, agent, fewest in (("society", "M1", 33), ("agent", "M1", 16), ("agent", "M34", 16)):
        names = go("karate", view, agent=agent).locator("svg .name")
        assert names.count() >= fewest
        assert names.evaluate_all(OVERLAPS) == 0


def test_a_town_has_cells_to_choose_and_few_tab_stops(go, page):
    main = go("town", "society", agent="P595")
    assert len(drawn(main)) == 600
    assert (
        main.locator("a, select, summary").evaluate_all("(all) => all.filter((one) => one.tabIndex >= 0).length") < 20
    )
    main.get_by_label("agent", exact=True).select_option("P583")
    cell = main.locator("a[href*='agent=P583&other=P584&']")
    assert cell.bounding_box()["width"] > 12
    cell.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("How P583 feels about P584")


def test_the_pages_name_no_world_and_no_module():
    words = ["empathy", "ethics", "identity", "repost", "labour", "sub_round", "exposure", "adversary", "parent"]
    pages = ["society", "round", "agent", "pair", "steps", "network", "ties", "timeline", "posts", "graph", "asking"]
    text = "".join((STATIC / f"{name}.js").read_text() for name in pages)
    assert [word for word in words if f'"{word}"' in text] == []
