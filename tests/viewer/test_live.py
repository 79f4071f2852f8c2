"""A run that is watched while it is written."""

import pytest
from playwright.sync_api import expect

import careb
from tests.viewer.reading import address, go, section
from tests.viewer.test_worlds import nodes

pytestmark = pytest.mark.browser


@pytest.fixture
def live():
    """Starts a scenario, and gives the function that plays it to the end of a round."""
    streams = []

    def start(name, out="run.careb", **settings):
        streams.append(steps := careb.stream(careb.load_scenario(name, **settings), out=out))
        return lambda number: next(step for step in steps if step.round > number)

    yield start
    for steps in streams:
        steps.close()


def test_it_has_its_display_keeps_an_open_picker_and_can_be_followed_again(page, serve, live):
    finish = live("naming-game", size=8, rounds=9)
    finish(1)
    with serve("run.careb") as url:
        go(page, url)
        expect(section(page, "Everyone's choice")).to_contain_text("committed")
        assert "never recorded" not in page.locator("main").inner_text()

        go(page, url, view="agent", agent="P3")
        page.locator("#agent").click()
        finish(2)
        for _ in range(3):
            with page.expect_response(lambda response: "run%22" in response.url):
                pass
        expect(page.locator("#agent:open")).to_have_count(1)
        page.keyboard.press("Escape")
        expect(page.locator("#now")).to_have_text("Round 2 of 2")

        page.locator("#earlier").click()
        finish(3)
        expect(page.locator("#now")).to_have_text("Round 1 of 3")
        page.get_by_role("link", name="Follow").click()
        finish(4)
        expect(page.locator("#now")).to_have_text("Round 4 of 4")
        assert address(page) == {"view": "agent", "agent": "P3"}


def test_nobody_moves_as_others_come_and_go_and_a_stopped_server_is_told(page, serve, live):
    finish = live("donor-game", out="runs/donors.careb", size=6)
    careb.run(careb.load_scenario("dilemma", rounds=1), out="runs/done.careb")
    finish(1)
    with serve("runs") as url:
        go(page, url)
        expect(page.get_by_role("row", name="donors")).to_contain_text("1 of 10running")
        finish(2)
        expect(page.get_by_role("row", name="donors")).to_contain_text("2 of 10running")
        go(page, url, run="donors", view="society")
        before = {name: place for name, (place, _) in nodes(page).items()}
        finish(3)
        expect(page.locator(".banner")).to_have_text("Running: 3 of 10 rounds done.")
        after = {name: place for name, (place, _) in nodes(page).items()}
        assert set(after.values()) == set(before.values())
        assert sum(before.get(name) == place for name, place in after.items()) == 3
    gone = ["The viewer's server has stopped", "Running when last heard of: 3 of 10"]
    expect(page.locator(".banner")).to_contain_text(gone)
