"""Providers by name, their options, and the model names that careb shows."""

import re
import sys
from pathlib import Path

import pytest
from genai_prices.data_snapshot import get_snapshot

import careb
from careb.core.model import EXAMPLES, PROVIDERS
from tests.benchmarks.prices import LARGE
from tests.conftest import ROOT
from tests.providers.conftest import POLL, column, only
from tests.providers.server import Fail, Say

HOSTS = {
    "openai": ("OPENAI_API_KEY", "api.openai.com/v1", "max_completion_tokens"),
    "deepseek": ("DEEPSEEK_API_KEY", "api.deepseek.com/v1", "max_tokens"),
    "google_genai": ("GEMINI_API_KEY", "generativelanguage.googleapis.com/v1beta/openai", "max_tokens"),
    "openrouter": ("OPENROUTER_API_KEY", "openrouter.ai/api/v1", "max_tokens"),
    "azure_openai": ("AZURE_OPENAI_API_KEY", "mine.openai.azure.com/openai/v1", "max_completion_tokens"),
}


@pytest.mark.parametrize("name", HOSTS)
def test_a_documented_provider_needs_only_its_key(server, hosted, monkeypatch, name):
    variable, address, limit = HOSTS[name]
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://mine.openai.azure.com/")
    if name != "openai":
        monkeypatch.setenv("OPENAI_API_KEY", "not-for-others-1")
    with pytest.raises(careb.InputError, match=r"needs a key. Set \w+_API_KEY"):
        careb.run("poll.py", model=EXAMPLES[name])
    monkeypatch.setenv(variable, "its-own-key-1")
    [usage] = careb.run("poll.py", model=EXAMPLES[name], max_cost=1).summary()["usage"]
    request = server.requests[0]
    assert set(hosted) == {f"https://{address}/chat/completions"}
    assert (request.headers["authorization"], request.body[limit]) == ("Bearer its-own-key-1", 512)
    assert usage["cost"] > 0


def test_every_provider_of_langchain_is_known():
    from langchain.chat_models.base import _BUILTIN_PROVIDERS

    assert set(PROVIDERS) == set(_BUILTIN_PROVIDERS)


@only("groq")
def test_another_provider_is_held_to_the_schema_and_adapts_and_its_raw_reply_is_kept(poll, server):
    with pytest.raises(careb.InputError, match="Set GROQ_API_KEY"):
        careb.run("poll.py", model="groq:m")
    server.script = [
        Say('{"level": '),
        Fail(400, "Failed to validate JSON. See 'failed_generation' for more details.", "json_validate_failed"),
        Fail(400, "`temperature` is not supported with this model", "invalid_request_error"),
    ]
    assert poll().code == 0
    assert (column("status")[:4], column("reply")[0]) == (["invalid", "invalid", "rejected", "ok"], '{"level": ')
    first, last = server.requests[0], server.requests[-1]
    assert (first.mode, first.body["temperature"], first.body["max_tokens"]) == ("schema", 0.7, 512)
    assert first.schema["properties"]["level"]["maximum"] == 1000
    assert last.body.get("temperature") is None

    server.always = lambda request: request.mode == "schema" and Fail(400, "This model does not support `json_schema`")
    assert poll(out="tools.careb").code == 0
    assert column("output_mode", path="tools.careb") == ["schema"] + ["tools"] * 4


@only("mistralai")
def test_a_missing_package_is_one_line(poll, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_mistralai", None)
    result = poll()
    assert result.code == 2
    assert result.err.splitlines()[-1].endswith("Run: pip install langchain-mistralai")


@only("openai")
def test_model_options_are_sent_and_are_part_of_the_run(poll, server):
    options = ("--model-option", "reasoning_effort=none", "--model-option", 'thinking={"type": "disabled"}')
    assert poll(*options).code == 0
    body = server.requests[0].body
    assert (body["reasoning_effort"], body["thinking"]) == ("none", {"type": "disabled"})
    assert "different run" in poll().err
    assert "--model-option KEY=VALUE" in poll("--model-option", "low").err
    assert "double quotes" in poll("--model-option", "thinking={type: disabled}").err


@only("ollama")
def test_an_option_that_would_be_ignored_is_refused(poll, server):
    assert "Did you mean 'reasoning'" in poll("--model-option", "reasonin=false").err
    assert (poll("--model-option", "reasoning=false").code, server.requests[0].body["think"]) == (0, False)


def test_flags_never_overwrite_what_a_model_has(cli, server):
    own = f"careb.Model('openai:m', base_url='{server.url()}/moved', price=(0, 1), output='tools')"
    Path("poll.py").write_text(f"{POLL}import careb\nscenario = scenario.replace(model={own})\n")
    for flag, value in (("--price", "9,9"), ("--output-mode", "json")):
        assert f"{flag} cannot be used" in cli("run", "poll.py", flag, value).err
    result = cli("run", "poll.py", "--base-url", server.url(), "--out", "r.careb")
    assert (result.code, set(column("output_mode")), len(server.requests)) == (0, {"tools"}, 4)
    assert column("cost") == [tokens / 1e6 for tokens in column("output_tokens")]


def test_docs_and_messages_name_only_the_current_models():
    files = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "careb").rglob("*.py*")]
    text = "\n".join(path.read_text(encoding="utf-8") for path in files if path.suffix != ".pyc")
    named = set(re.findall(r"\b\w+:(?:\w+/)?(?:gpt|claude|gemini|deepseek)-[\w.-]*\w", text))
    assert named <= {*EXAMPLES.values(), LARGE}  # The prices of a large model are measured too.
    manual = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
    assert [name for name in EXAMPLES.values() if f"--model {name}" not in manual] == []


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - {"ollama"}))
def test_the_price_table_lists_each_example_as_current(server, name):
    table, model = get_snapshot(), EXAMPLES[name]
    provider = table.find_provider(None, name.replace("azure_openai", "azure"), None)
    assert not provider.find_model(model.partition(":")[2], all_providers=table.providers).deprecated
    source = careb.estimate("poll.py", model=model)["priced_by"][model]
    assert re.fullmatch(r"genai-prices [\d.]+, last checked \d{4}-\d\d-\d\d", source)
    assert not table.from_auto_update
