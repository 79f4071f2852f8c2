"""A model's options take effect, or are refused before any call."""

import importlib
import json
from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel

import careb
from careb.scenario.changes import Change
from tests.providers.conftest import column, only


def option(*pairs):
    return [word for pair in pairs for word in ("--model-option", pair)]


@only("openai")
@pytest.mark.parametrize(
    ("setting", "given"),
    [
        ("temperature=1.2", "temperature=0.2"),
        ("temperature=0.7", "temperature=0.2"),
        ("temperature=none", "temperature=0.2"),
        ("top_p=0.5", 'extra_body={"top_p": 0.2}'),
        ("max_tokens=600", "max_completion_tokens=900"),
    ],
)
def test_an_option_that_would_override_a_setting_is_refused(poll, server, setting, given):
    result = poll("--set", setting, *option(given))
    assert (result.code, server.requests) == (2, [])
    assert f"--set {setting.partition('=')[0]}=" in result.err


@only("openai")
def test_an_option_may_agree_with_a_setting_but_not_undo_a_fork(poll, cli, server):
    assert poll("--set", "temperature=0.2", *option("temperature=0.2")).code == 0
    forked = cli("fork", "r.careb", "--at", 2, "--scenario", "poll.py", "--set", "temperature=1", "--out", "f.careb")
    assert (forked.code, "would override" in forked.err, len(server.requests)) == (2, True, 4)


@pytest.mark.parametrize(
    "design",
    [
        "arms={'hot': {'temperature': 1.2}}",
        "arms={'hot': poll.replace(temperature=1.2)}",
        "arms={'short': {'rounds': 1}}, blocks={'temperature': [0.1, 1.2]}",
    ],
)
@pytest.mark.parametrize("temperature", [0.2, 1.2])
def test_a_study_of_a_setting_that_an_option_fixes_is_refused(cli, server, design, temperature):
    Path("suite.py").write_text(
        "import careb\npoll = careb.load_scenario('poll.py')\n"
        f"study = careb.Study('s', scenario=poll, seeds=[1], {design}, metrics={{'one': lambda run: 1}})\n"
    )
    model = ("--model", "openai:m", "--base-url", server.url(), *option(f"temperature={temperature}"))
    result = cli("ablate", "suite.py", *model, "--out", "study")
    assert (result.code, "would override" in result.err, server.requests) == (2, True, [])


def test_an_option_for_a_block_of_models_may_not_override_a_setting(cli, server):
    Path("suite.py").write_text(
        "import careb\nstudy = careb.Study('s', scenario=careb.load_scenario('poll.py'), seeds=[1],\n"
        "    arms={'short': {'rounds': 1}}, blocks={'model': ['openai:a', 'openai:b']},\n"
        "    metrics={'one': lambda run: 1})\n"
    )
    flags = ("--base-url", server.url(), "--set", "temperature=1", *option("temperature=0.2"))
    result = cli("ablate", "suite.py", *flags, "--out", "study")
    assert (result.code, "would override" in result.err, server.requests) == (2, True, [])


def test_a_models_own_sampling_outranks_the_scenarios_only_where_another_model_takes_that(server):
    plain = careb.Model("openai:m", base_url=server.url())
    cold = plain.replace(options={"temperature": 0})
    poll = careb.load_scenario("poll.py", temperature=0.3, rounds=1)
    an, bo = poll.agents
    for refused in (poll.set(model=cold), poll.set(model=plain, agents=[one.replace(model=cold) for one in (an, bo)])):
        with pytest.raises(careb.InputError, match="would override"):
            careb.run(refused)
    careb.run(poll.set(model=plain, agents=[an.replace(model=cold), bo]))
    assert sorted(request.body["temperature"] for request in server.requests) == [0, 0.3]


def own_chat(server, provider, **settings):
    name = {"openai": "ChatOpenAI", "anthropic": "ChatAnthropic", "ollama": "ChatOllama"}[provider]
    keyed = {} if provider == "ollama" else {"api_key": "none", "max_retries": 0}
    kind = getattr(importlib.import_module(f"langchain_{provider}"), name)
    return kind(model="m", base_url=server.url(provider), **keyed, **settings)


def sent(server, name):
    return [(request.body.get("options") or request.body).get(name) for request in server.requests]


def study(arms, rounds=1):
    poll = careb.load_scenario("poll.py", rounds=rounds)
    return careb.Study(poll, arms=arms, metrics={"one": lambda run: 1}, seeds=1)


def test_every_arm_of_a_study_of_temperature_sends_its_own_to_a_chat_object(server, provider):
    study({"cold": {"temperature": 0.0}}).run("s", model=own_chat(server, provider), workers=1)
    assert sorted(sent(server, "temperature")) == [0, 0, 0.7, 0.7]
    assert set(sent(server, "top_p")) == {None}


def test_a_chosen_default_reaches_a_chat_object_also_in_a_fork_and_so_does_a_scheduled_change(server):
    chat, poll = own_chat(server, "openai"), careb.load_scenario("poll.py")
    run = careb.run(poll.set(temperature=0.7).at(2, top_p=0.5, max_tokens=99), model=chat, out="r.careb")
    assert (sent(server, "temperature"), sent(server, "top_p")) == ([0.7] * 4, [None, None, 0.5, 0.5])
    assert sent(server, "max_completion_tokens") == [None, None, 99, 99]
    assert json.loads(column("sent")[-1]) == {"temperature": 0.7, "top_p": 0.5, "max_tokens": 99}
    run.fork(2, seed=5)
    assert sent(server, "temperature") == [0.7] * 6
    with pytest.raises(careb.InputError, match="only one of them"):
        careb.run(poll.at(2, top_p=0.5, max_tokens=99), model=chat, out="r.careb")
    with pytest.raises(careb.InputError, match="cannot first set top_p"):
        careb.run(poll, model=chat).fork(2, set={"top_p": 0.9})


@pytest.mark.parametrize(
    ("model", "arm", "cause"),
    [
        ("anthropic:m", {"top_p": 0.1}, "--set temperature=none"),
        ("anthropic:claude-sonnet-5-6", {"temperature": 0.1}, "takes no temperature"),
        ("anthropic:m", {"schedule": [Change(start=2, values={"top_p": 0.9})]}, "--set temperature=none"),
        ("openai:m", {"model": careb.Model("anthropic:m", options={"seed": 1})}, "takes no seed"),
        (FakeListChatModel(responses=["{}"]), {"max_tokens": 99}, "takes no max_tokens"),
        (careb.Model("mine", chat=FakeListChatModel(responses=["{}"]), options={"top_k": 1}), {"memory": 0}, "top_k"),
    ],
)
def test_a_study_with_a_setting_that_cannot_be_sent_is_refused_whole(server, model, arm, cause):
    if isinstance(model, str):
        model = careb.Model(model, base_url=server.url(model.partition(":")[0]))
    with pytest.raises(careb.InputError, match=cause):
        study({"other": arm}, rounds=2).run("s", model=model)
    assert (server.requests, Path("s").exists()) == ([], False)


def test_a_chat_objects_own_temperature_is_not_overridden_in_silence(server):
    model = careb.Model("mine", chat=own_chat(server, "openai", temperature=1))
    with pytest.raises(careb.InputError, match="would override"):
        careb.run(careb.load_scenario("poll.py", temperature=0.2), model=model)


def test_a_cap_on_cost_needs_a_token_limit(server):
    model = careb.Model("mine", chat=own_chat(server, "openai"), price=(1, 1))
    with pytest.raises(careb.InputError, match="no token limit"):
        careb.run("poll.py", model=model, max_cost=1)
    careb.run(careb.load_scenario("poll.py", max_tokens=99), model=model, max_cost=1)
    assert sent(server, "max_completion_tokens") == [99] * 4


UNUSABLE = [
    ("openai", "n", 8, "one reply"),
    ("openai", "extra_body", {"n": 8}, "one reply"),
    ("openai", "max_retries", 3, "--retries"),
    ("anthropic", "max_retries", 3, "--retries"),
    ("openai", "max_tokens", "4k", "whole number"),
    ("openai", "max_tokens", 0.5, "whole number"),
    ("ollama", "num_predict", -1, "whole number"),
    ("ollama", "format", "json", "--output-mode"),
    ("openai", "response_format", {"type": "json_object"}, "--output-mode"),
]


@pytest.mark.parametrize(("provider", "name", "value", "advice"), UNUSABLE)
def test_a_flag_that_cannot_take_effect_is_refused(poll, server, name, value, advice):
    result = poll(*option(f"{name}={value}".replace("'", '"')))
    assert (result.code, advice in result.err, server.requests) == (2, True, [])


@pytest.mark.parametrize(("provider", "name", "value", "advice"), UNUSABLE)
def test_so_is_such_an_option_of_a_model(server, provider, name, value, advice):
    with pytest.raises(careb.InputError, match=advice):
        careb.run("poll.py", model=careb.Model(f"{provider}:m", base_url=server.url(provider), options={name: value}))
    assert server.requests == []


@only("openai")
@pytest.mark.parametrize(
    ("pairs", "told"),
    [
        (["temperature=hot"], "Give a number"),
        (["seed=1.5"], "Give a whole number"),
        (["max_tokens=600", "max_completion_tokens=900"], "Keep one"),
        (["base_url=http://127.0.0.1:1/v1"], "Keep one"),
        (["top_k=5", "top_k=6"], "Keep one"),
    ],
)
def test_a_doubtful_option_is_refused(poll, server, pairs, told):
    result = poll(*option(*pairs))
    assert (result.code, told in result.err, server.requests) == (2, True, [])


@only("openai")
@pytest.mark.parametrize(
    "pair",
    ["max_tokens=4e3", 'max_tokens="4000"', 'extra_body={"max_tokens": 4000}', 'model_kwargs={"max_tokens": 4000}'],
)
def test_a_token_limit_is_sent_and_booked_however_it_is_written(poll, server, pair):
    assert poll(*option(pair), "--price", "0,1000", "--max-cost", 3.9).code == 3
    assert server.requests == []
    assert poll(*option(pair)).code == 0
    assert repr(server.requests[0].body["max_tokens"]) == "4000"


def test_the_limit_in_the_body_of_the_users_own_client_is_booked(server):
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model="m", base_url=server.url(), api_key="none", extra_body={"max_tokens": 4000})
    assert careb.estimate("poll.py", model=chat)["max_output_tokens"] == 16_000


def test_a_temperature_of_none_is_not_sent(poll, server):
    assert poll(*option("temperature=none")).code == 0
    body = server.requests[0].body
    assert "temperature" not in body.get("options", body)


@only("anthropic", "ollama")
def test_a_query_that_cannot_be_sent_is_refused(poll, server, provider):
    result = poll("--base-url", f"{server.url(provider)}?team=1")
    assert (result.code, "query" in result.err, server.requests) == (2, True, [])


@only("openrouter")
def test_reasoning_goes_into_the_body(poll, server):
    assert poll("--base-url", server.url(), *option('reasoning={"effort": "low"}')).code == 0
    assert (server.requests[0].body["reasoning"], column("status")) == ({"effort": "low"}, ["ok"] * 4)


@only("anthropic")
def test_anthropic_takes_the_options_of_its_api_and_no_others(poll, server, recwarn):
    result = poll(*option("thinkin=low"))
    assert (result.code, "Did you mean 'thinking'" in result.err) == (2, True)
    assert poll(*option("service_tier=auto")).code == 0
    assert server.requests[0].body["service_tier"] == "auto"
    assert [warning for warning in recwarn if warning.category is UserWarning] == []
