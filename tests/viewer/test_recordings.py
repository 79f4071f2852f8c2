"""The commands that the pages of the shipped recordings offer."""

import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

import careb
from tests.providers.server import Server
from tests.test_recording import EARLIER, TODAYS, shipped_bytes
from tests.viewer.reading import go, section

pytestmark = pytest.mark.browser


def test_their_answers_come_to_the_page_and_asking_twice_is_free(page, serve, cli):
    before, recording = shipped_bytes(), careb.Run(TODAYS)
    asked = {name for kind in ("explanations", "interviews") for name in recording.table(kind).get("agent", ())}
    agent = next(name for name in recording.agents if name not in asked)
    careb.run("dilemma", out=f"runs/{TODAYS}.careb")  # Someone else's file has the copy's usual name.
    with serve(recording.path) as url, Server() as server:
        go(page, url, view="agent", agent=agent, round=1)
        expect(page.locator("#why")).to_contain_text(f"The answer goes to a copy, runs/{TODAYS}-2.careb")
        why, ask = (shlex.split(page.locator(f"#{card} .command").text_content())[1:] for card in ("why", "interview"))
        assert cli(*why, "--dry-run").code == 0 and not Path(f"runs/{TODAYS}-2.careb").exists()
        calls = []
        for _ in range(2):
            for command in ([*why, "--samples", 2], ask):
                result = cli(*command, "--base-url", server.url())
                assert result.code == 0, result.err
            calls.append(len(server.requests))
        assert calls[0] == calls[1] > 0
        expect(page.locator(".explanation h3")).to_have_text("labour")
        expect(page.locator(".answer b").last).to_have_text("What has happened so far?")
    assert shipped_bytes() == before
    refused = cli("why", TODAYS, "--copy", f"runs/{TODAYS}.careb", "--agent", agent, "--round", 1)
    assert refused.code == 2 and "is no copy" in refused.err


def test_one_that_cannot_be_executed_offers_no_command_and_leads_to_its_answers(page, serve):
    with serve(careb.Run(EARLIER).path) as url:
        go(page, url, view="agent", agent="An", round=2, step="labour")
        assert page.locator(".command").count() == page.get_by_text("Why?").count() == 0
        page.locator("#why").get_by_role("link", name="See what it was asked").click()
        section(page, "Asked afterwards").locator("dd").last.get_by_role("link", name="Bo").click()
        expect(page.locator(".explanation")).to_be_in_viewport()
