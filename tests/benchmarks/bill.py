"""What providers would bill for a village's input, by their documented rules for caching.

Run: python -m tests.benchmarks.bill [further flags for careb run]

A loopback server gives no usable reply, so that rules answer and every version of careb sends comparable prompts. The
bill is in tokens at the full input price, for one agent and round, at four characters a token. No prefix expires.
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial

from tests.providers.server import Say, Server

ROUNDS, AGENTS, READ, WRITE, LATENCY = 6, 18, 0.1, 1.25, 0.2


def blocks(body):
    """Each growing prefix of a request, and whether it ends at a mark. Tools and schemas come before all messages."""
    schema = body.get("response_format", {}).get("json_schema") or body.get("output_config", {}).get("format")
    prefix = "".join(json.dumps(part, separators=(",", ":")) for part in (body.get("tools"), schema) if part)
    for content in [body.get("system", []), *(message["content"] for message in body["messages"])]:
        for part in [{"text": content}] if isinstance(content, str) else content:
            prefix += part["text"]
            yield prefix, "cache_control" in part or "prompt_cache_breakpoint" in part


def text_of(body):
    return list(blocks(body))[-1][0]


# A rule gives the bill for a request, and what the request adds to the cache.


def marked(body, stored, fewest_tokens, implicit, look_back):
    prefixes, marks = zip(*blocks(body), strict=True)
    places = [place for place, mark in enumerate(marks) if mark] + [len(marks) - 1] * implicit
    places = [place for place in places if len(prefixes[place]) >= 4 * fewest_tokens]
    tried = {prefixes[earlier] for place in places for earlier in range(max(0, place - look_back), place + 1)}
    read = max(map(len, tried & stored), default=0)
    written = max((len(prefixes[place]) for place in places), default=0) - read
    billed = len(prefixes[-1]) + (READ - 1) * read + (WRITE - 1) * written
    return billed / 4, [prefixes[place] for place in places[-4:]]


def openai(body, stored):
    """From GPT-5.6 on. A prefix matches only at a breakpoint, and one is implicit unless the request says otherwise."""
    return marked(body, stored, 1024, body.get("prompt_cache_options", {}).get("mode") != "explicit", 0)


def anthropic(body, stored):
    """Haiku 5.5. A prefix matches at a mark, or up to 20 blocks before one."""
    return marked(body, stored, 512, "cache_control" in body, 20)


def deepseek(body, stored, sightings=1):
    """Writing is free, and a prefix is kept in steps of 64 tokens once it has been sent so many times."""
    text = text_of(body)
    prefixes = [text[:end] for end in range(256, len(text) + 1, 256)]
    read = max((len(prefix) for prefix in prefixes if (prefix, sightings) in stored), default=0)
    kept = [(prefix, 2 if (prefix, 1) in stored else 1) for prefix in prefixes]
    return (len(text) + (READ - 1) * read) / 4, kept


def bill(rule, arrivals, latency=0):
    """`arrivals` are times and requests. Those that are in flight together cannot read what the others write."""
    stored, in_flight, total = set(), [], 0
    for now, body in arrivals:
        while in_flight and in_flight[0][0] + latency <= now:
            stored.update(in_flight.pop(0)[1])
        billed, kept = rule(body, stored)
        in_flight.append((now, kept))
        total += billed
    return total


def requests_to(model, flags):
    arrivals = []
    with Server(delay=LATENCY) as server, tempfile.TemporaryDirectory() as folder:
        server.always = lambda request: arrivals.append((time.monotonic(), request.body)) or Say("Pass.")
        url = server.url("anthropic" if model.startswith("anthropic") else "openai")
        command = ["run", "village", "--rounds", str(ROUNDS), "--model", model, "--base-url", url, "--attempts", "1"]
        command += ["--fallback", "rules", "--out", f"{folder}/bill.careb", *flags]
        done = subprocess.run([sys.executable, "-m", "careb", *command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return arrivals


if __name__ == "__main__":
    # DeepSeek's guide promises a hit only after two requests have shared the prefix.
    rules_by_model = {
        "azure_openai:gpt-6-luna": {"OpenAI": openai},
        "anthropic:claude-haiku-5-5": {"Anthropic": anthropic},
        "deepseek:deepseek-flash": {"DeepSeek": deepseek, "DeepSeek, at worst": partial(deepseek, sightings=2)},
    }
    for model, rules in rules_by_model.items():
        arrivals = requests_to(model, sys.argv[1:])
        sent = sum(len(text_of(body)) for _, body in arrivals) / 4 / (ROUNDS * AGENTS)
        for name, rule in rules.items():
            print(f"{name}: {sent:,.0f} sent, {bill(rule, arrivals, LATENCY) / (ROUNDS * AGENTS):,.0f} billed")
