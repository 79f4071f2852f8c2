"""Servers that refuse part of a request, or need more of it. The error bodies are those that providers send."""

import json
from pathlib import Path

import pytest

import careb
from tests.providers.conftest import column, only, words
from tests.providers.server import Fail, Say, reply

SUITE = """
import careb
poll = careb.load_scenario("poll.py", rounds=1)
metrics = {"events": lambda run: len(run.table("events"))}
study = careb.Study("s", scenario=poll, seeds=[1, 2], arms={"cool": {"top_p": 0.5}}, metrics=metrics)
"""


def openai_error(message, param=None, code=None):
    error = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
    return Fail(400, body={"error": error})


def gemini_error(message):
    return Fail(400, body=[{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}])


REFUSALS = {
    "temperature": openai_error(
        "Unsupported value: 'temperature' does not support 0.7 with this model. "
        "Only the default (1) value is supported.",
        "temperature",
        "unsupported_value",
    ),
    "top_p": openai_error("Unsupported parameter.", "top_p", "unsupported_parameter"),
    "max_tokens": openai_error(
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
        "max_tokens",
        "unsupported_parameter",
    ),
    "seed": gemini_error('Invalid JSON payload received. Unknown name "seed": Cannot find field.'),
    "system": gemini_error("Developer instruction is not enabled for models/gemma-3-27b-it"),
}


def refusing(*parts):
    def answer(request):
        present = {*request.body, request.body["messages"][0]["role"]}
        return next((REFUSALS[part] for part in parts if part in present), None)

    return answer


def thinking(needed):
    def answer(request):
        settings = request.body.get("options", request.body)
        limit = settings.get("max_tokens") or settings["num_predict"]
        return limit < needed and Say("", "cut", thinking="Let me see.", output_tokens=limit)

    return answer


@only("openai")
def test_each_refusal_is_met_once_said_once_recorded_and_kept_on_resume(poll, cli, server):
    server.always = refusing(*REFUSALS)
    first = poll("--concurrency", 8, "--max-calls", 7)
    resumed = poll("--json")
    assert (first.code, resumed.code, column("status")) == (3, 0, ["rejected"] * 5 + ["ok"] * 4)
    assert (first.err.count("Note:"), resumed.err.count("Note:"), len(resumed.json["adaptations"])) == (5, 0, 5)
    sent = [json.loads(text) for text in column("sent")]
    assert sent[0] == {"temperature": 0.7, "top_p": 0.9, "seed": server.requests[0].seed, "max_tokens": 512}
    assert sent[-1] == {"max_completion_tokens": 512}
    [[role, text]] = json.loads(column("prompt")[-1])
    assert server.requests[-1].body["messages"] == [{"role": role, "content": text}]
    system, user = (message["content"] for message in server.requests[0].body["messages"])
    assert role == "user" and f"{system}\n\n{user}" in [request.prompt.strip() for request in server.requests[5:7]]

    server.always = lambda request: None
    poll(out="plain.careb")
    assert sorted(column("request")[5:7]) == sorted(column("request", path="plain.careb")[:2])
    assert cli("replay", "r.careb", "--scenario", "poll.py").code == 0


def test_a_study_learns_once_also_across_commands(cli, server):
    Path("suite.py").write_text(SUITE)
    server.always = refusing("temperature")
    command = ("ablate", "suite.py", "--model", "openai:m", "--base-url", server.url(), "--out", "study")
    assert cli(*command, "--model-option", "top_k=5").code == 0
    assert cli(*command, "--model-option", "top_k=5", "--seeds", 3).code == 0
    assert ["temperature" in request.body for request in server.requests] == [True] + [False] * 12
    assert {request.body["top_k"] for request in server.requests} == {5}
    assert cli(*command, "--model-option", "top_k=6", "--seeds", 3).code == 2


def test_what_workers_learn_is_told_once_and_kept(cli, server):
    Path("suite.py").write_text(SUITE)
    refusal = Fail(400, "Unknown option: seed.")
    server.always = lambda request: refusal if request.seed else Say(served="new")
    server.script = [Say(served="old")] * 4
    command = ("ablate", "suite.py", "--model", "ollama:m", "--base-url", server.url("ollama"), "--out", "study")
    assert cli(*command, "--seeds", 1).code == 0
    told = cli(*command, "--seeds", 3, "--workers", 2).err
    assert (told.count("takes no seed"), told.count("was answered by old, and now by new")) == (1, 1)
    server.requests.clear()
    assert cli(*command, "--seeds", 4).code == 0
    assert {request.seed for request in server.requests} == {None}


@only("openai")
@pytest.mark.parametrize("flag", ["--set", "--model-option"])
def test_a_chosen_temperature_is_not_dropped_and_the_advice_works(poll, server, flag):
    server.always = refusing("temperature", "top_p")
    result = poll(flag, "temperature=0.2")
    assert (result.code, [request.body["temperature"] for request in server.requests]) == (3, [0.2])
    assert poll(*result.err.partition("Run with ")[2].partition(". ")[0].split()).code == 0


@only("anthropic")
def test_a_chosen_top_p_is_refused_beside_a_temperature_and_the_advice_works(poll, server):
    assert "--set temperature=none" in poll("--set", "top_p=0.5").err and not server.requests
    assert poll("--set", "top_p=0.5", "--set", "temperature=none").code == 0
    assert {(request.body.get("temperature"), request.body["top_p"]) for request in server.requests} == {(None, 0.5)}


@pytest.mark.parametrize("name", ["anthropic:claude-sonnet-5-6", "openai:gpt-6-astra"])
def test_what_langchain_declares_costs_no_refusal(server, capsys, name):
    run = careb.run("poll.py", model=name, base_url=server.url(name.partition(":")[0]))
    assert [{"temperature", "top_p"} & set(request.body) for request in server.requests] == [set()] * 4
    assert set(run.table("calls")["status"]) == {"ok"}
    assert capsys.readouterr().err.count("takes no temperature") == 1
    assert "takes no temperature" in run.summary()["adaptations"][0]


def test_a_refusal_by_langchain_itself_is_learned_too(server):
    model = careb.Model("anthropic:claude-sonnet-5-6", base_url=server.url("anthropic"), options={"profile": {}})
    assert careb.run("poll.py", model=model).table("calls")["status"].iloc[0] == "rejected"
    assert [{"temperature", "top_p"} & set(request.body) for request in server.requests] == [set()] * 4


def test_a_model_that_thinks_gets_more_tokens_once_and_its_lost_thinking_is_billed(poll, server):
    server.always = thinking(3000)
    result = poll("--concurrency", 8, "--price", "0,1", "--json")
    assert column("status") == ["rejected"] * 2 + ["ok"] * 4
    assert column("cost")[:2] == [512e-6, 2560e-6]
    assert result.json["usage"][0]["cost"] == pytest.approx(sum(column("cost")))
    assert "4,096 more tokens" in result.json["adaptations"][0]
    assert json.loads(column("dialect")[-1])["room"] == 4096


@only("openai")
def test_a_raised_limit_stays_within_a_chosen_limit_the_budget_and_what_the_server_allows(poll, server):
    server.always = thinking(3000)
    assert words("frame.problem.cut_off") in poll("--set", "max_tokens=600", out="chosen.careb").err
    assert {request.body["max_tokens"] for request in server.requests} == {600}
    assert "past $2" in poll("--price", "0,1000", "--max-cost", 2, out="capped.careb").err
    assert column("cost", path="capped.careb") == [0.512]

    too_much = openai_error("max_tokens is too large: 4608. This model supports at most 4096 completion tokens.")
    server.script = [thinking(3000)(server.requests[0])] * 2 + [too_much]
    server.always = lambda request: None
    assert (poll().code, server.requests[-1].body["max_tokens"]) == (0, 2560)


@only("openai")
def test_a_raised_limit_that_was_paid_for_before_the_first_answer_is_kept_on_resume(poll, server):
    server.always = thinking(3000)
    assert [poll("--max-calls", 1).code, poll("--max-calls", 1).code, poll().code] == [3, 3, 0]
    assert [request.body["max_tokens"] for request in server.requests] == [512, 2560] + [4608] * 4


@only("openai")
def test_a_cap_on_the_limit_is_tried_again_on_resume(poll, server):
    server.script = [Say("", "cut"), openai_error("max_tokens is too large: 2560."), Say()]
    assert poll("--max-calls", 3).code == 3
    server.always = thinking(2000)
    assert poll("--fallback", "rules").code == 0
    assert column("status")[3:] == ["rejected"] + ["ok"] * 3


@pytest.fixture
def remembers(server):
    """The server repeats its first answer to each question, so it can later answer one that comes with no schema."""
    answers = {}

    def answer(request):
        question = request.body["messages"][-1]["content"]
        if question not in answers:
            answers[question] = Say(reply(request, Say())["choices"][0]["message"]["content"])
        return answers[question]

    server.always = answer
    return answer


def size(schema):
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", []), *filter(None, [schema.get("items")])]
    return len(schema.get("properties", {})) + sum(map(size, inner))


def test_the_check_tries_the_largest_schema_which_a_capped_server_is_spared(cli, server, remembers):
    def check(provider, refusal):
        server.requests.clear()
        server.always = lambda request: (request.schema and size(request.schema) > 20 and refusal) or remembers(request)
        found = cli("check-model", "--model", f"{provider}:m", "--base-url", server.url(), "--json").json
        sizes = [size(request.schema) for request in server.requests if request.schema]
        assert (found["output_mode"], found["largest_valid"]) == ("schema", True)
        return found["largest_mode"], [found for found in sizes if found > 20]

    too_many = openai_error("Invalid schema: 25 parameters exceeds limit of 20.", "response_format")
    too_complex = gemini_error("The schema produces a constraint that has too many states for serving.")
    assert check("openai", None) == ("schema", [25])
    assert check("openai", too_many) == ("json", [25])
    assert check("google_genai", too_complex) == ("json", [25])


@only("openai")
def test_a_change_of_model_is_recorded_and_warned_of_also_across_a_resume(poll, cli, server):
    server.script = [Say(served="m-2026-01", fingerprint="fp_1"), Say(served="m-2026-01", fingerprint="fp_2")]
    server.always = lambda request: Say(served="m-2026-12", fingerprint="fp_3")
    assert poll("--max-calls", 2).err.count("fingerprint for openai:m has changed") == 1
    result = poll()
    assert result.err.count("answered by m-2026-01, and now by m-2026-12") == 1
    assert "the model changed during the run" in result.out
    assert [(row["served"], row["fingerprint"], row["calls"]) for row in careb.Run("r.careb").summary()["served"]] == [
        ("m-2026-01", "fp_1", 1),
        ("m-2026-01", "fp_2", 1),
        ("m-2026-12", "fp_3", 2),
    ]
