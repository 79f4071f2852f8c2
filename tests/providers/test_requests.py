"""What goes on the wire, and in which output mode."""

import sys
from pathlib import Path

import pytest

import careb
from tests.providers.conftest import column, only
from tests.providers.server import Fail, Received, Say, reply

NO_SCHEMA = Fail(400, "'response_format' of type 'json_schema' is not supported with this model.")


def test_the_request_carries_the_sampling_and_the_schema(poll, server, provider):
    assert poll().code == 0
    assert column("status") == ["ok"] * 4
    request = server.requests[0]
    sampling = request.body.get("options", request.body)
    assert (request.body["model"], sampling["temperature"]) == ("m", 0.7)
    assert request.mode == ("prompt" if provider == "anthropic" else "schema")
    assert sampling.get("top_p") == (None if provider == "anthropic" else 0.9)
    assert sampling["num_predict" if provider == "ollama" else "max_tokens"] == 512
    assert not request.body.get("stream")


@only("openai", "anthropic")
@pytest.mark.parametrize("mode", ["schema", "tools", "prompt"])
def test_both_sides_of_the_wire_fit_the_types_of_the_sdk(poll, server, provider, mode):
    from anthropic.types import Message, message_create_params
    from openai.types.chat import ChatCompletion, completion_create_params

    assert poll("--output-mode", mode).code == 0
    request = server.requests[0]
    if provider == "openai":
        response, known = ChatCompletion, set(completion_create_params.CompletionCreateParamsBase.__annotations__)
    else:  # The API takes a temperature, which its SDK has stopped listing.
        response, known = Message, {*message_create_params.MessageCreateParamsBase.__annotations__, "temperature"}
    assert request.mode == mode
    assert set(request.body) - {"stream"} <= known
    response.model_validate(reply(request, Say(), server.schema))


def test_the_ollama_reply_fits_the_type_of_the_sdk():
    from ollama import ChatResponse

    body = reply(Received("ollama", "", {}, {"model": "m", "messages": []}), Say("{}"))
    assert set(body) <= set(ChatResponse.model_fields)
    assert ChatResponse(**body).message.content == "{}"


@pytest.mark.parametrize(
    ("provider", "modes"),
    [
        ("openai", ["schema", "tools"]),
        ("openai", ["schema", "tools", "json"]),
        ("openai", ["schema", "tools", "json", "prompt"]),
        ("ollama", ["schema", "json"]),
        ("ollama", ["schema", "json", "prompt"]),
    ],
)
def test_the_mode_is_found_once_recorded_and_kept_on_resume(poll, server, modes):
    server.always = lambda request: None if request.mode == modes[-1] else NO_SCHEMA
    assert poll("--concurrency", 8, "--max-calls", len(modes) + 1).code == 3
    resumed = poll("--json")
    assert [request.mode for request in server.requests] == modes + [modes[-1]] * 3
    assert column("status") == ["rejected"] * (len(modes) - 1) + ["ok"] * 4
    assert resumed.json["usage"][0]["output_mode"] == modes[-1]
    assert resumed.json["calls"]["failed"] == 0


@only("openai")
def test_a_mode_refused_with_status_500_is_not_taken_for_an_outage(poll, server):
    server.script = [Fail(500, "body.response_format.type: Input should be 'text' or 'json_object'")]
    assert poll().code == 0
    assert column("output_mode") == ["schema"] + ["tools"] * 4


@only("openai")
def test_an_unrelated_complaint_does_not_loosen_the_mode(poll, server):
    server.always = lambda request: Fail(400, "Your region is not served. See our site for more information.")
    assert "region is not served" in poll().err
    assert len(server.requests) == 1


def test_a_chosen_mode_is_never_swapped(poll, server):
    server.always = lambda request: NO_SCHEMA
    result = poll("--output-mode", "schema")
    assert (result.code, len(server.requests)) == (3, 1)
    assert "--output-mode" in result.err


@only("openai", "ollama")
def test_every_call_of_every_replicate_has_its_own_seed(poll, server):
    server.script = [Say("no")]
    poll("--seed", 1, out="a.careb")
    poll("--seed", 2, out="b.careb")
    poll("--seed", 2, out="c.careb")
    seeds = [request.seed for request in server.requests]
    assert len(set(seeds[:9])) == 9
    assert seeds[5:9] == seeds[9:]


@only("openai")
def test_a_server_that_takes_no_seed_is_sent_none(poll, server):
    server.always = lambda request: request.seed and Fail(400, 'Unknown name "seed": Cannot find field.')
    assert poll().code == 0
    assert column("status") == ["rejected"] + ["ok"] * 4


@pytest.mark.parametrize(
    ("provider", "option"),
    [
        ("openai", "max_tokens"),
        ("openai", "max_completion_tokens"),
        ("anthropic", "max_tokens"),
        ("anthropic", "max_tokens_to_sample"),
        ("ollama", "max_tokens"),
        ("ollama", "num_predict"),
    ],
)
def test_a_token_limit_in_the_options_is_sent_and_estimated(server, provider, option):
    model = careb.Model(f"{provider}:m", base_url=server.url(provider), options={option: 4000})
    careb.run("poll.py", model=model)
    sent = server.requests[0].body.get("options", server.requests[0].body)
    assert {sent.get(key) for key in ("max_tokens", "max_completion_tokens", "num_predict")} == {4000, None}
    assert careb.estimate("poll.py", model=model)["max_output_tokens"] == 16_000


def test_ollama_gets_its_own_options_and_a_context_that_holds_a_village(server):
    careb.run("poll.py", model=careb.Model("ollama:m", base_url=server.url("ollama"), options={"num_gpu": 0}))
    options = server.requests[0].body["options"]
    assert (options["num_gpu"], options["num_ctx"]) == (0, 8192)


def objects_in(schema):
    assert not {"$ref", "$defs", "allOf", "oneOf", "default"} & set(schema)
    assert schema.get("enum") != []
    assert "anyOf" in schema or "type" in schema
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", []), *filter(None, [schema.get("items")])]
    return [schema] * (schema.get("type") == "object") + [found for node in inner for found in objects_in(node)]


@only("openai", "ollama")
def test_every_question_of_the_village_is_strict_and_answerable(cli, server, provider):
    model = ("--model", f"{provider}:m", "--base-url", server.url(provider))
    result = cli("run", "hamlet", "--rounds", 1, *model, "--out", "r.careb", "--json")
    assert (result.code, result.json["calls"]["failed"]) == (0, 0)
    assert set(column("step")) == set(column("step", "steps")) > {"empathy", "ethics", "identity", "bdi"}
    for request in server.requests:
        assert request.schema["type"] == "object"
        for node in objects_in(request.schema):
            assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)


def test_each_agent_may_have_a_provider_of_its_own(server):
    an, bo = (careb.Model(f"{name}:m", base_url=server.url(name)) for name in ("anthropic", "ollama"))
    agents = [careb.Agent("An", persona="A miller.", model=an), careb.Agent("Bo", model=bo)]
    run = careb.run(careb.load_scenario("poll.py").replace(agents=agents))
    assert {(r.provider, "A miller." in r.prompt) for r in server.requests} == {("anthropic", True), ("ollama", False)}
    assert run.table("usage").set_index("model")["calls"].to_dict() == {"anthropic:m": 2, "ollama:m": 2}


def test_one_module_may_use_a_model_while_rules_do_the_rest(cli, server):
    flags = ("--set", "empathy.model=openai:m", "--base-url", server.url())
    assert cli("run", "hamlet", "--rounds", 2, *flags, "--out", "r.careb").code == 0
    assert set(column("step")) == {"empathy"}
    assert set(column("DISTINCT mode", "steps WHERE step != 'empathy'")) == {"rules"}


def test_a_missing_extra_is_one_line(poll, provider, monkeypatch):
    monkeypatch.setitem(sys.modules, f"langchain_{provider}", None)
    result = poll()
    assert result.code == 2
    assert result.err.splitlines()[-1].endswith(f'pip install ".[{provider}]"')
    assert not Path("r.careb").exists()
