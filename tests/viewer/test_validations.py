"""The pages that set agents beside people."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

import careb
from tests.validation.conftest import LOTTERY, made_up
from tests.viewer.reading import cells, go, section, tab

pytestmark = [pytest.mark.browser, pytest.mark.usefixtures("rough_figures")]


def test_validations_and_a_studys_reference_show_agents_beside_people(page, serve, cli):
    people = made_up(3, 2, lambda rng, game, number: game)
    Path(people, "games.csv").write_text("game,design,stake\n0,only,0\n1,only,1\n2,only,3.5\n")
    bold = careb.load_scenario(LOTTERY, least=4, modules="empathy")
    careb.validate(bold, people, without="empathy", seeds=2, out="all/bold", progress=False)
    careb.run(bold, out="all/one.careb", progress=False)
    Path("all/torn").mkdir()
    Path("all/torn/validation.json").write_text("{")
    assert cli("report", "all/bold", "--out", "bold.html").code == 0
    assert "missing or damaged" in cli("report", "all/torn", "--out", "torn.html").err

    page.set_viewport_size({"width": 390, "height": 800})
    go(page, Path("bold.html").resolve().as_uri())
    expect(page.locator("h1")).to_have_text("lottery on rules, without empathy, beside people")
    expect(page.locator(".banner")).to_contain_text("game 2 give stake 2, and the table says 3.5")
    # A stake of 4 misses by 3 of 4 on average, and an even chance of either side scores a quarter.
    assert cells(section(page, "The next move"))[0][:4] == ["bet", "12", "3", "0.500"]
    assert cells(section(page, "Free play"))[1][2:5] == ["1.50", "4", "+2.50"]
    expect(section(page, "Over the rounds").locator("circle")).to_have_count(4)
    assert cells(section(page, "What is added by empathy"))[0][-1] == "adds nothing"
    expect(section(page, "Methods")).to_contain_text("No margin was set")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    with serve("all") as url:
        go(page, url)
        tab(page, "validation")
        page.locator("select#validation").select_option("torn")
        expect(page.locator(".banner")).to_contain_text("missing or damaged")

    careb.import_game(bold, people, 1, set={"least": 0}, out="real.careb", progress=False)
    with serve("real.careb") as url:
        go(page, url, view="agent")
        expect(page.locator(".banner")).to_contain_text("say nothing of what those people felt")

    study = careb.Study(bold, arms={"meek": {"least": 0}}, metrics=["stake"], seeds=2, reference=people)
    with serve(study.run("study", workers=1, progress=False).path) as url:
        go(page, url)
        assert cells(section(page, "Beside people"))[1][:5] == ["baseline in only", "", "1.50", "4", "+2.50"]
        assert cells(section(page, "People's next move"))[0][:4] == ["bet", "only", "baseline", "0.5000"]
