"""What a provider would accept and ignore, or cut in silence, takes effect or is refused."""

import json
from pathlib import Path

import pytest

import careb
from tests.providers.conftest import POLL, column, only
from tests.providers.server import Fail, Say
from tests.providers.test_adapting import thinking
from tests.providers.test_options import option, own_chat, sent, study

DEEPSEEK, GEMINI = "deepseek:deepseek-flash", "google_genai:gemini-3.8-flash"
THINKING_OFF = {"thinking": {"type": "disabled"}}
SAMPLING = {"temperature", "top_p", "seed"}


def at(server, name, **options):
    provider = name.partition(":")[0]
    return careb.Model(
        name, base_url=server.url(provider if provider in ("ollama", "anthropic") else "openai"), options=options
    )


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        (DEEPSEEK, {"temperature": 0.1}, {}),
        (DEEPSEEK, {"top_p": 0.5}, THINKING_OFF),
        (DEEPSEEK, {}, {"extra_body": {"presence_penalty": 1}}),
        (GEMINI, {"top_p": 0.5}, {}),
        (GEMINI, {}, {"top_k": 5}),
        ("openrouter:google/gemini-3.5-flash-lite", {}, {"temperature": 0}),
        ("ollama:m", {}, {"mirostat": 2}),
    ],
)
def test_a_chosen_setting_that_would_be_ignored_is_refused(server, name, settings, options):
    with pytest.raises(careb.InputError, match="ignore"):
        careb.run(careb.load_scenario("poll.py", **settings), model=at(server, name, **options))
    assert server.requests == []


def test_so_is_one_on_a_users_own_chat_model(server):
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model="gemini-3.8-flash", base_url=server.url(), api_key="none", temperature=0.2)
    with pytest.raises(careb.InputError, match="would ignore temperature"):
        careb.run("poll.py", model=chat)


@pytest.mark.parametrize(
    ("name", "options", "used"),
    [
        (DEEPSEEK, {}, set()),
        (DEEPSEEK, THINKING_OFF, {"temperature"}),
        (GEMINI, {}, {"seed"}),
        ("google_genai:gemini-3.5-flash", {}, SAMPLING),
    ],
)
def test_a_default_that_would_be_ignored_is_not_sent_and_results_say_so(server, name, options, used):
    run = careb.run("poll.py", model=at(server, name, **options))
    assert SAMPLING & server.requests[0].body.keys() == used
    assert {name for name in SAMPLING if f"takes no {name}" in str(run.summary()["adaptations"])} == SAMPLING - used


def test_an_arm_with_thinking_off_keeps_its_temperature(server):
    study({"quick": {"model": at(server, DEEPSEEK, **THINKING_OFF)}}).run("s", model=at(server, DEEPSEEK), workers=1)
    found = {("thinking" in request.body, request.body.get("temperature")) for request in server.requests}
    assert found == {(False, None), (True, 0.7)}


def hosts_that_lack(*names):
    """OpenRouter does not say which parameter no host has."""
    refusal = Fail(404, "No endpoints found that can handle the requested parameters.")
    return lambda request: request.body["provider"]["require_parameters"] and {*names} & request.body.keys() and refusal


@pytest.mark.parametrize("lacking", [(), ("temperature",), ("seed", "top_p"), ("top_p", "response_format")])
def test_openrouter_may_drop_no_setting_and_only_those_that_no_host_has_are_left_out(server, capsys, lacking):
    server.always = hosts_that_lack(*lacking)
    careb.run("poll.py", model=at(server, "openrouter:m", provider={"order": ["A"]}))
    body, told = server.requests[-1].body, capsys.readouterr().err
    assert SAMPLING - body.keys() == {name for name in SAMPLING if f"takes no {name}" in told} == SAMPLING & {*lacking}
    assert body["provider"] == {"order": ["A"], "require_parameters": True}


def test_a_chosen_setting_that_no_host_has_pauses_the_run(server):
    server.always = hosts_that_lack("temperature")
    with pytest.raises(careb.Paused, match="--set temperature=none"):
        careb.run(careb.load_scenario("poll.py", temperature=0.1), model=at(server, "openrouter:m"))
    assert set(sent(server, "temperature")) == {0.1}


def test_ollama_is_told_to_cut_nothing_also_through_a_users_own_chat_model(server):
    chat = own_chat(server, "ollama")
    for model in (at(server, "ollama:m"), chat):
        careb.run("poll.py", model=model)
    assert [(request.body["truncate"], request.body["shift"]) for request in server.requests] == [(False, False)] * 8
    chat.invoke("Is the user's object as it was?")
    assert "truncate" not in server.requests[-1].body


@only("ollama")
def test_ollamas_context_grows_to_hold_the_prompt_and_the_thinking(poll, server):
    server.always = thinking(8000)
    assert poll().code == 0
    assert sent(server, "num_ctx") == [8192] * 3 + [16_384] * 4
    Path("poll.py").write_text(POLL.replace("* 40", "* 1500"))
    server.always = lambda request: None
    assert (poll(out="long.careb").code, sent(server, "num_ctx")[-4:]) == (0, [32_768] * 4)


@only("ollama")
@pytest.mark.parametrize(
    "overflow",
    [
        Fail(400, "the input length exceeds the context length"),
        Say('{"lev', "cut", input_tokens=1000, output_tokens=24),
        Say(input_tokens=1024),
    ],
)
def test_a_context_that_ollama_fills_pauses_the_run(poll, server, overflow):
    server.script = [overflow]
    result = poll(*option("num_ctx=1024"), "--fallback", "rules", "--attempts", 1)
    assert (result.code, column("status"), "overflows the context" in result.err) == (3, ["error"], True)


@pytest.mark.parametrize(
    ("name", "used"), [("anthropic:claude-haiku-4-5", {"temperature": 0.3}), ("anthropic:claude-haiku-5-5", {})]
)
def test_a_scenarios_default_sampling_gives_way_also_in_a_fork_and_a_choice_does_not(server, name, used):
    poll = careb.load_scenario("poll.py").with_default_sampling(temperature=0.3, top_p=0.95)
    run = careb.run(poll, model=at(server, name), out="r.careb")
    careb.Run("r.careb").fork(2, seed=5, scenario=poll, model=at(server, name))
    assert [{key: request.body[key] for key in SAMPLING & request.body.keys()} for request in server.requests] == [
        used
    ] * 6
    assert "takes no top_p" in str(run.summary()["adaptations"])
    assert json.loads(column("sent")[0]) == used | {"max_tokens": 512}
    with pytest.raises(careb.InputError, match="top_p"):
        careb.run(poll.set(top_p=0.95), model=at(server, name))


def test_a_study_of_temperature_leaves_a_scenarios_default_top_p_a_default(server):
    poll = careb.load_scenario("poll.py", rounds=1).with_default_sampling(temperature=0.3, top_p=0.95)
    hot = careb.Study(poll, arms={"hot": {"temperature": 1}}, metrics={"one": lambda run: 1}, seeds=1)
    hot.run("s", model=at(server, "anthropic:m"), workers=1)
    assert (sorted(sent(server, "temperature")), set(sent(server, "top_p"))) == ([0.3, 0.3, 1, 1], {None})


@pytest.mark.parametrize(("scenario", "temperature"), [("dilemma", 0.3), ("donor-game", 0.8)])
def test_a_shipped_scenario_needs_no_flags_for_a_model_without_its_sampling(scenario, temperature):
    short = careb.load_scenario(scenario, rounds=1)
    assert short.temperature == temperature
    assert careb.estimate(short, model=GEMINI)["calls"] > 0


def test_a_second_models_missing_key_shows_before_any_call(server):
    first, poll = at(server, "openai:m"), careb.load_scenario("poll.py")
    an, bo = poll.agents
    with pytest.raises(careb.InputError, match="DEEPSEEK_API_KEY"):
        careb.run(poll.set(agents=[an, bo.replace(model=DEEPSEEK)]), model=first, concurrency=1)
    with pytest.raises(careb.InputError, match="DEEPSEEK_API_KEY"):
        study({"other": {"model": DEEPSEEK}}).run("s", model=first, workers=1)
    assert (server.requests, Path("s").exists()) == ([], False)


@pytest.mark.parametrize(("other", "is_said"), [(["fp_b", "fp_c"], True), (["fp_b", "fp_a"], False)])
def test_a_study_counts_fingerprints_and_names_arms_that_share_none(server, other, is_said):
    server.script = [Say(fingerprint=mark) for mark in ("fp_a", "fp_a", *other)]
    results = study({"cold": {"temperature": 0.0}}).run("s", model=at(server, "openai:m"), workers=1, concurrency=1)
    assert list(results.replies()["fingerprints"]) == ["fp_a (2)", f"{other[0]} (1), {other[1]} (1)"]
    assert ("share no fingerprint" in results.methods()) == is_said
