"""Keys reach the server that they are for, and nowhere else."""

import base64
import os
import subprocess
import sys
from pathlib import Path

import pytest

import careb
from careb.llm.keys import is_providers_own
from tests.providers.conftest import column, only
from tests.providers.server import Fail, Say

KEY = "made-up-Zq81vLk0-for-tests"


def assert_kept_secret(server, model):
    """The server quotes what it was sent: in a reply, in a passing error and in a lasting one."""

    def echo(request):
        told = [request.path, *(v for k, v in request.headers.items() if "auth" in k or "key" in k or k == "x-gate")]
        text = f"{KEY} {' '.join(told)}"
        return {1: Say(KEY), 2: Fail(500, text)}.get(len(server.requests), Fail(401, text))

    server.always = echo
    with pytest.raises(careb.Paused) as paused:
        careb.run("poll.py", model=model, out="r.careb", concurrency=1)
    forms = [KEY, base64.b64encode(f"me:{KEY}".encode()).decode()]
    assert any(form in str(server.requests[0]) for form in forms)
    run = careb.Run("r.careb")
    written = [path.read_bytes().decode("latin-1") for path in (*run.export("tables"), *Path().glob("r.careb*"))]
    assert "[hidden]" in str(paused.value)
    for text in (str(paused.value), repr(model), repr(run), *written):
        assert not any(form in text for form in forms)


@only("openai", "anthropic")
def test_a_key_from_the_environment(server, hosted, provider, monkeypatch, capsys):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    assert_kept_secret(server, careb.Model(f"{provider}:m"))
    assert KEY not in capsys.readouterr().err


@pytest.mark.parametrize("way", ["base_url", "option", "variable"])
@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("openai", "OPENAI_BASE_URL"),
        ("deepseek", "DEEPSEEK_API_BASE"),
        ("anthropic", "ANTHROPIC_BASE_URL"),
        ("ollama", "OLLAMA_HOST"),
        ("groq", "GROQ_API_BASE"),
    ],
)
def test_a_providers_key_goes_to_another_address_only_if_given_for_it(server, monkeypatch, provider, variable, way):
    url = server.url("openai" if provider == "deepseek" else provider)
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    if way == "variable":
        monkeypatch.setenv(variable, url)
    options = {"base_url": url} if way == "option" else {}
    model = careb.Model(f"{provider}:m", base_url=url if way == "base_url" else None, options=options)
    poll = careb.load_scenario("poll.py", rounds=1)
    careb.run(poll, model=model)
    careb.run(poll, model=model.replace(options=options | {"api_key": KEY}))
    assert [KEY in str(request) for request in server.requests] == [False, False, True, True]


@pytest.mark.parametrize(
    ("address", "own"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com@example.com/v1", False),
        ("https://api.deepseek.com/v1", False),
    ],
)
def test_which_address_is_a_providers_own(address, own):
    assert is_providers_own("openai", address) == own


def test_a_password_in_the_url(server, provider):
    assert_kept_secret(
        server, careb.Model(f"{provider}:m", base_url=server.url(provider).replace("//", f"//me:{KEY}@"))
    )


def test_a_key_in_the_query(server):
    assert_kept_secret(server, careb.Model("openai:m", base_url=f"{server.url()}?code={KEY}"))


@pytest.mark.parametrize(
    ("provider", "options"),
    [
        ("openai", {"api_key": KEY}),
        ("openai", {"openai_api_key": KEY}),
        ("anthropic", {"api_key": KEY}),
        ("openai", {"default_headers": {"X-Gate": KEY}}),
        ("openai", {"default_query": {"code": KEY}}),
        ("openai", {"extra_body": {"api_key": KEY}}),
        ("ollama", {"client_kwargs": {"headers": {"Authorization": f"Bearer {KEY}"}}}),
    ],
)
def test_a_key_in_the_options(server, provider, options):
    assert_kept_secret(server, careb.Model(f"{provider}:m", base_url=server.url(provider), options=options))


@pytest.mark.parametrize("in_url", [False, True])
def test_a_key_in_the_users_own_client(server, in_url):
    from langchain_openai import ChatOpenAI

    url, key = (server.url().replace("//", f"//me:{KEY}@"), "none") if in_url else (server.url(), KEY)
    assert_kept_secret(
        server, careb.Model("mine", chat=ChatOpenAI(model="m", base_url=url, api_key=key, max_retries=0))
    )


@only("openai", "anthropic")
def test_a_key_pasted_with_stray_characters_is_named_but_not_shown(cli, server, hosted, provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", f"“{KEY}”")
    result = cli("run", "poll.py", "--model", f"{provider}:m")
    assert (result.code, server.requests) == (2, [])
    assert "_API_KEY" in result.err and KEY not in result.err


def test_tracing_switched_on_in_the_environment_sends_nothing(server):
    """In a process of its own, as LangSmith reads the environment once and sends at exit."""
    code = f"import careb; careb.run('poll.py', model='ollama:m', base_url={server.url('ollama')!r})"
    tracing = {"LANGSMITH_TRACING": "true", "LANGSMITH_ENDPOINT": server.url("ollama"), "LANGSMITH_API_KEY": KEY}
    subprocess.run([sys.executable, "-c", code], env=os.environ | tracing, check=True, timeout=120)
    assert (len(server.requests), server.strays) == (4, [])


@only("openai")
@pytest.mark.parametrize("typo", [f"api_key:{KEY}", f"api_key {KEY}", KEY, f"={KEY}", f"api_key:{KEY}=="])
def test_a_key_in_a_mistyped_option_is_not_shown(poll, typo):
    result = poll("--model-option", typo)
    assert (result.code, "KEY=VALUE" in result.err, KEY in result.err) == (2, True, False)


@only("openai")
def test_a_finish_reason_is_stored_like_any_other_text_of_the_server(poll, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script = [Say(finish=f"{KEY} \ud83d")]
    assert poll().code == 0
    assert column("finish")[0] == "[hidden] ?"
