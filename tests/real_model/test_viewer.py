"""From a command on an agent's page, through a real model, to its result on that page."""

import shlex

import pytest
from playwright.sync_api import expect

import careb
from tests.viewer.conftest import browser, page, serving  # noqa: F401
from tests.viewer.reading import go

pytestmark = pytest.mark.real_model


def test_the_interview_that_a_page_offers_is_answered_on_that_page(page, cli, real_server):  # noqa: F811
    game = careb.load_scenario("dilemma", rounds=1, opponent="tit-for-tat")
    run = careb.run(game, model="ollama:smollm", base_url=real_server, fallback="rules", out="game.careb")
    with serving("game.careb") as url:
        go(page, url, view="agent", agent=run.agents[0])
        program, *arguments = shlex.split(page.locator("#interview .command").inner_text())
        result = cli(*arguments)
        assert (program, result.code) == ("careb", 0), result.err

        [stored] = careb.Run("game.careb").table("interviews").to_dict("records")
        assert stored["by"] == "ollama:smollm" and stored["answer"].strip()
        expect(page.locator("#interview .answer .speech")).to_have_text(stored["answer"])
