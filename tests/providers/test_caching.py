"""What a provider's prompt cache can use of a request, billed by the rules of the benchmark."""

import json

import pytest
from pydantic import BaseModel

import careb
from careb import Agent, Ask, Event, Scenario, World
from careb.llm.caching import CLAUDE, Marker
from careb.llm.prompt import Block
from tests.benchmarks import bill
from tests.providers.conftest import column
from tests.providers.server import Fail, Say
from tests.providers.test_responses import message, response

CURRENT, CLAUDE_MODEL = "azure_openai:gpt-6-luna", "anthropic:claude-haiku-5-5"
RULES = [
    (CURRENT, bill.openai),
    (CLAUDE_MODEL, bill.anthropic),
    ("openrouter:anthropic/claude-haiku-5.5", bill.anthropic),
]


class Vote(BaseModel):
    level: int


class Council(World):
    """Each round brings a long report, and so many questions about it."""

    reflects = False
    questions: int = 3

    def round(self, society):
        society.emit(Event(None, "report", f"The report of year {society.round}. " * 300))
        for number in range(self.questions):
            yield [Ask("An", f"item_{number}", f"Item {number}?", Vote, lambda mind: Vote(level=1))]


def council(questions=3, rounds=3):
    return Scenario("council", world=Council(questions=questions), agents=[Agent("An")], rounds=rounds, memory=0)


def bodies(server, name, scenario, **options):
    url = server.url("anthropic" if name.startswith("anthropic") else "openai")
    server.requests.clear()
    careb.run(scenario, model=careb.Model(name, base_url=url, options=options), progress=False)
    return [request.body for request in server.requests]


def share_billed(rule, sent):
    return bill.bill(rule, enumerate(sent)) / sum(len(bill.text_of(body)) / 4 for body in sent)


def asks_for_caching(body):
    return "cache" in json.dumps(body)


@pytest.mark.parametrize(("name", "rule"), RULES)
def test_a_prefix_that_comes_again_is_written_once_and_then_read(server, name, rule):
    # The first round shows that it comes again: 1 + 1.25 + 0.1. Each later one costs 1.25 + 0.1 + 0.1.
    assert share_billed(rule, bodies(server, name, council())) == pytest.approx((2.35 + 2 * 1.45) / 9, abs=0.01)


@pytest.mark.parametrize(("name", "rule"), RULES)
def test_a_prefix_that_never_comes_again_is_never_written(server, name, rule):
    assert share_billed(rule, bodies(server, name, council(questions=1))) == 1


def test_marks_change_no_text_and_fit_the_types_of_the_sdks(server):
    from anthropic.types import TextBlockParam
    from openai.types.chat import ChatCompletionContentPartTextParam, completion_create_params

    plain = [bill.text_of(body) for body in bodies(server, "deepseek:m", council(rounds=1))]
    for name, kind in ((CLAUDE_MODEL, TextBlockParam), (CURRENT, ChatCompletionContentPartTextParam)):
        sent = bodies(server, name, council(rounds=1))
        assert [bill.text_of(body) for body in sent] == plain
        assert {key for part in sent[-1]["messages"][-1]["content"] for key in part} <= set(kind.__annotations__)
    assert set(sent[-1]) - {"stream"} <= set(completion_create_params.CompletionCreateParamsBase.__annotations__)
    assert len({body["prompt_cache_key"] for body in sent}) == 1


@pytest.mark.parametrize(
    ("name", "mode", "is_marked"),
    [
        ("azure_openai:gpt-5.6-terra", "json", True),
        ("azure_openai:my-deployment", "json", True),
        ("azure_openai:gpt-5.5", "json", False),
        ("azure_openai:gpt-4o", "json", False),
        ("openrouter:openai/gpt-6-luna", "schema", False),
        ("deepseek:deepseek-flash", "json", False),
        ("openai:claude-haiku-5-5", "prompt", False),
        ("openai:gpt-6-luna", "schema", False),  # At a local address, where any server may have that name.
    ],
)
def test_a_schema_goes_only_where_it_is_free_and_marks_only_where_they_are_known(server, name, mode, is_marked):
    assert asks_for_caching(bodies(server, name, council(rounds=1))) == is_marked
    assert {request.mode for request in server.requests} == {mode}


@pytest.mark.parametrize(
    ("name", "address", "mode", "is_marked"),
    [
        ("openrouter:openai/gpt-6-luna", None, "json", True),
        ("openrouter:openai/gpt-6-luna", "https://gateway.example.org/v1", "json", True),
        ("openai:openai/gpt-6-luna", "https://openrouter.ai/api/v1", "json", True),
        ("openrouter:openai/gpt-oss-120b", None, "schema", False),
        ("openai:claude-haiku-5-5", "https://api.anthropic.com/v1", "prompt", False),  # It has no cache there.
        ("openai:gpt-oss:120b", "https://ollama.com/v1", "schema", False),
    ],
)
def test_a_host_is_told_by_its_name_or_its_address(server, hosted, name, address, mode, is_marked):
    model = careb.Model(name, base_url=address, options={"api_key": "none"})
    careb.run(council(rounds=1), model=model, progress=False)
    assert (server.requests[-1].mode, asks_for_caching(server.requests[-1].body)) == (mode, is_marked)


def test_openai_itself_is_told_by_its_address_also_in_a_users_chat_model(server, hosted, monkeypatch):
    from langchain_openai import ChatOpenAI

    monkeypatch.setenv("OPENAI_API_KEY", "none")
    elsewhere = ChatOpenAI(model="gpt-6-luna", base_url=server.url(), use_responses_api=False)
    own = ChatOpenAI(model="gpt-6-luna", use_responses_api=False)
    for model, expected in (
        ("openai:gpt-6-luna", ("json", True)),
        (own, ("json", True)),
        (elsewhere, ("schema", False)),
    ):
        careb.run(council(questions=1, rounds=1), model=model, progress=False)
        assert (server.requests[-1].mode, asks_for_caching(server.requests[-1].body)) == expected


@pytest.mark.parametrize(
    "refusal",
    ["prompt_cache_breakpoint is not supported on this model", "Unrecognized request argument: prompt_cache_options"],
)
def test_a_server_that_refuses_marks_is_sent_none_from_then_on(server, refusal):
    field = next(word for word in refusal.split() if "cache" in word)
    server.always = lambda request: Fail(400, refusal) if field in json.dumps(request.body) else None
    sent = bodies(server, CURRENT, council())
    assert len(sent) == 10
    assert not asks_for_caching(sent[2:])


def test_marks_are_given_up_where_a_refusal_names_nothing(server, hosted):
    refusal = Fail(404, "No endpoints found that can handle the requested parameters.")
    server.always = lambda request: refusal if asks_for_caching(request.body) else None
    careb.run(council(rounds=1), model=careb.Model("openrouter:openai/gpt-6-luna", options={"api_key": "none"}))
    assert (server.requests[-1].mode, "seed" in server.requests[-1].body) == ("json", True)


def test_the_responses_api_gets_the_marks_also_when_a_question_is_asked_again(server):
    server.script = [response(message()), response(message("Five.")), response(message()), response(message())]
    _, first, again, _ = bodies(server, CURRENT, council(rounds=1), use_responses_api=True)
    assert (again["text"]["format"], again["prompt_cache_options"]) == ({"type": "json_object"}, {"mode": "explicit"})
    assert [item["role"] for item in again["input"]] == ["user", "assistant", "user"]
    for body in (first, again):
        assert any("prompt_cache_breakpoint" in part for part in body["input"][0]["content"])


@pytest.mark.parametrize("name", [CLAUDE_MODEL, "deepseek:deepseek-flash"])
def test_replies_to_no_schema_are_read_or_asked_again_and_replay_with_no_key(server, hosted, cli, monkeypatch, name):
    variable = f"{name.partition(':')[0].upper()}_API_KEY"
    monkeypatch.setenv(variable, "test-key-1")
    texts = ["I'd say:\n```json\n{\"level\": 4}\n```\nThat's all.", '{"height": 9}', "Nine.", '{"level": 9}']
    server.script = list(map(Say, texts))
    assert cli("run", "poll.py", "--rounds", 1, "--model", name, "--concurrency", 1, "--out", "r.careb").code == 0
    assert column("status") == ["repaired", "invalid", "invalid", "ok"]
    assert [json.loads(output)["level"] for output in column("output", "steps")] == [4, 9]
    assert not any(request.schema for request in server.requests)
    monkeypatch.delenv(variable)
    assert (cli("replay", "r.careb", "--scenario", "poll.py").code, len(server.requests)) == (0, 4)


def test_a_users_own_caching_is_left_alone(server):
    [*_, body] = bodies(server, CURRENT, council(rounds=1), prompt_cache_retention="24h")
    assert "prompt_cache_options" not in body and isinstance(body["messages"][-1]["content"], str)
    [*_, body] = bodies(server, CURRENT, council(rounds=1), prompt_cache_key="mine")
    assert (body["prompt_cache_key"], body["prompt_cache_options"]) == ("mine", {"mode": "explicit"})


def test_json_mode_is_not_asked_for_by_a_prompt_that_lacks_the_word(server):
    bodies(server, CURRENT, council(rounds=1).set(templates={"frame.answer": "Give an object:"}))
    assert {request.mode for request in server.requests} == {"prompt"}


def test_no_request_has_over_four_marks_and_none_counts_on_an_expired_prefix():
    blocks = [Block("user", f"part {number}", "word " * 300) for number in range(9)]
    marker, slow = Marker(careb.Model(CLAUDE_MODEL), CLAUDE), Marker(careb.Model(CLAUDE_MODEL), CLAUDE)
    counts = [len(marker.marks("step", blocks[:size], 0).marked) for size in (9, 1, 9, 9)]
    assert counts == [0, 1, 4, 1]
    assert not any(slow.marks("step", blocks, 301 * number).marked for number in range(3))
