"""A folder of runs: which is whose parent, how far each got, and what differs between two."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

import careb
from careb import Agent, Scenario, World
from careb.testing import ScriptedModel
from tests.viewer.conftest import serving
from tests.viewer.reading import address, cells, go, section, tab

pytestmark = pytest.mark.browser


class Tap(World):
    """`bonus` changes nothing that is recorded, and so no digest."""

    flow: float = 1.2012
    bonus: int = 0
    bursts: bool = False
    reflects = False

    def round(self, society):
        yield []
        if self.bursts and society.round == 2:
            raise ValueError("the pipe burst")
        society.record("An", litres=self.flow)

    def measure_agents(self, tables):
        return {"worth": self.bonus * (tables.agent_rounds["round"] >= 3)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, hamlet = tmp_path_factory.mktemp("folder"), careb.load_scenario("hamlet", rounds=3)

    def run(name, scenario, **more):
        with suppress(careb.CarebError):
            return careb.run(scenario, out=folder / f"{name}.careb", progress=False, **more)

    def fork(name, parent, at=2, **changes):
        return parent.fork(at, out=folder / f"{name}.careb", progress=False, **changes)

    run("a-shorter", hamlet.set(rounds=2))
    run("a-twin", hamlet)
    parent = run("parent", hamlet)
    parent.save(folder / "a-copy.careb")
    fork("fork", parent, without="ethics")
    fork("a-sibling", parent, at=3, set={"productivity": 2})
    parent.extend(4, progress=False)
    fork("orphan", run("lost", hamlet), without="bdi")
    (folder / "lost.careb").unlink()
    with tarfile.open(Path(__file__).parents[1] / "data/releases/0.1.0/stored.tar.xz") as stored:
        for name in ("own", "fork"):
            (folder / f"old-{name}.careb").write_bytes(stored.extractfile(name).read())

    tap = Scenario("tap", world=Tap(), agents=[Agent("An")], rounds=3)
    run("tap", tap)
    run("tap-faster", tap.set(flow=1.2043))
    run("tap-dearer", tap.set(bonus=1))
    run("tap-burst", tap.set(bursts=True))
    run("paused", careb.load_scenario("dilemma", rounds=3), model=ScriptedModel(), max_calls=2)
    shutil.copy(folder / "paused.careb", folder / "killed.careb")
    with closing(sqlite3.connect(folder / "killed.careb")) as file, file:
        message = json.dumps("It is still running, or was cut off.")  # As every file says until its command ends.
        file.execute("UPDATE meta SET value = ? WHERE key = 'message'", [message])
    return folder


@pytest.fixture(scope="module")
def url(folder):
    with serving(folder) as served:
        yield served


def listed(page, url):
    go(page, url)
    return {name: rest for name, *rest in cells(section(page, "Runs in"))}


def test_a_fork_leads_to_its_own_parent_or_says_why_it_cannot(page, url):
    runs = listed(page, url)
    assert all(runs[name][0].endswith("beside its parent, parent") for name in ("fork", "a-sibling"))
    assert runs["orphan"][0].endswith("then named lost.careb, is not here.")
    assert "Its parent is not known" in runs["old-fork"][0]
    assert page.get_by_role("link", name="beside its parent").count() == 2

    go(page, url, view="compare", run="fork")
    expect(page.locator("main")).to_contain_text("fork was forked from parent at round 2.")
    go(page, url, view="compare", run="orphan", beside="a-twin")
    expect(page.locator("main")).to_contain_text("orphan was forked at round 2, and not from a-twin.")


def test_a_fork_goes_on_from_a_parent_that_was_made_anew(hamlet):
    first = careb.run(hamlet).fork(2, without="ethics", out="fork.careb")
    assert careb.run(hamlet).fork(2, without="ethics", out="fork.careb").digest == first.digest


def test_the_list_says_how_far_each_run_got(page, url):
    runs = listed(page, url)
    assert runs["parent"][1:] == ["4", "complete"]
    for name, status in {"paused": "pausedThe budget", "killed": "cut off", "tap-burst": "failed"}.items():
        assert runs[name][1] == "1 of 3" and runs[name][2].startswith(status)
    assert "the pipe burst" in runs["tap-burst"][2]


def differences(page):
    card = section(page, "Measures that differ")
    expect(card).to_be_visible()
    card.evaluate("(card) => uncover(card, () => null)")  # Every fold makes its content.
    return card


def test_compare_lists_every_measure_that_differs(page, url, folder):
    both = [careb.Run(folder / f"{name}.careb") for name in ("fork", "parent")]
    means = [run.table("rounds").set_index("round").loc[2] for run in both]
    expected = {name for name in means[0].dropna().index if abs(means[0][name] - means[1][name]) > 1e-9}
    go(page, url, view="compare", run="fork", round=2)
    rows = {name: values for name, *values in cells(differences(page).locator(".sides").first)}
    assert "authority" in expected and set(rows) == expected
    assert [float(text) for text in rows["authority"][:2]] == pytest.approx([m["authority"] for m in means], abs=1e-3)
    expect(differences(page)).to_contain_text("authority, for ")


def test_runs_differ_where_their_charts_do_and_by_what_their_numbers_show(page, url, folder):
    assert careb.Run(folder / "tap.careb").digest == careb.Run(folder / "tap-dearer.careb").digest
    go(page, url, view="compare", run="tap", beside="tap-dearer", round=2)
    expect(page.locator("main")).to_contain_text("They first differ in round 3.")

    page.locator("#beside").select_option("tap-faster")
    expect(page.locator("#now")).to_have_text("Round 1 of 3")
    assert "round" not in address(page)
    assert cells(differences(page))[0] == ["litres", "1.201", "1.204", "+0.003"]
    expect(page.locator("figcaption", has_text="litres")).to_contain_text("1.201 / 1.204")


@pytest.mark.usefixtures("rough_figures")
def test_an_analysis_stands_beside_the_runs_in_its_folder_and_explains_its_tests(page, serve, cli):
    for name in ("dilemma", "hamlet"):
        careb.run(careb.load_scenario(name, rounds=1), out=f"runs/{name}.careb")
    ticks = range(600)
    Path("contacts.txt").write_text("".join(f"{t * 20} {t % 7} {7 + t * t % (5 + t // 40)}\n" for t in ticks))
    assert cli("analyze", "contacts.txt", "--bin", "10m", "--nulls", 19, "--out", "runs").code == 0
    with serve("runs") as served:
        assert list(listed(page, served)) == ["dilemma", "hamlet"]
        tab(page, "analysis")
        nulls = cells(section(page, "Permutation nulls"))
        assert [row[0] for row in nulls[:2]] == ["P1", "P1, does not decide"] and "equally active" in nulls[0][-1]
        plain = cells(section(page, "Structural priors"))[3][1]
        expect(section(page, "Structural priors")).to_contain_text(
            f"P4 has two statistics: W1 from bin to bin, {plain}"
        )
        expect(section(page, "Structural priors")).to_contain_text(f", {nulls[-1][1]}. Only the second is tested")
        expect(section(page, "Whole graph")).to_contain_text("means nothing for contacts")
