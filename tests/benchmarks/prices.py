"""The simulated price of one village and of the `modules` suite under each choice, and a check of that simulation.

Run: python -m tests.benchmarks.prices [--check]

The check runs a village against a loopback server, and bills what arrives by the rules of bill.py.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from genai_prices import Usage, calc_price

import careb
from careb.core.model import EXAMPLES
from careb.testing import ScriptedModel
from tests.benchmarks import bill
from tests.providers.server import Say, Server

RULES = {"azure_openai": bill.openai, "anthropic": bill.anthropic, "deepseek": bill.deepseek}
REFLECTIONS = ("per-module", "one-call")
TOKENIZERS = ("HuggingFaceTB/SmolLM3-3B", "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
LARGE = "anthropic:claude-sonnet-5-5"
ONE_CALL = ["--set", "reflection=one-call"]
SMALL_MODULES = [f"--set={name}.model={EXAMPLES['anthropic']}" for name in ("empathy", "ethics", "identity", "bdi")]
CHOICES = [
    (EXAMPLES["openai"], "", []),
    (EXAMPLES["openai"], "one-call reflection", ONE_CALL),
    (LARGE, "", []),
    (LARGE, "one-call reflection", ONE_CALL),
    (LARGE, f"`{EXAMPLES['anthropic']}` for the modules", SMALL_MODULES),
]


def billed_at_a_server(scenario, provider, latency, **limits):
    """US dollars by bill.py's rules, with the rules' answers as the replies and four characters to a token."""
    arrivals, name = [], EXAMPLES[provider]
    with Server(delay=latency) as server:
        server.always = lambda request: arrivals.append((time.monotonic(), request.body)) or Say("Pass.")
        model = careb.Model(name, base_url=server.url("anthropic" if provider == "anthropic" else "openai"))
        run = careb.run(scenario, model=model, attempts=1, fallback="rules", progress=False, **limits)
    replies = [step.output for agent in run.agents for step in run.trace(agent) if step.output]
    for ratings in (reply["ratings"] for reply in replies if "ratings" in reply):  # A model gives each as a list.
        ratings |= {action: list(rating.values()) for action, rating in ratings.items()}
    written = sum(len(json.dumps(reply, separators=(",", ":"))) for reply in replies) / 4
    usage = Usage(input_tokens=1000, output_tokens=1000)
    price = calc_price(usage, name.partition(":")[2], provider_id=provider.removesuffix("_openai"))
    sent = bill.bill(RULES[provider], arrivals, latency)
    return (sent * float(price.input_price) + written * float(price.output_price)) / 1000


def dry_run_over_bill(scenario, provider, latency=0, **limits):
    found = careb.estimate(scenario, model=EXAMPLES[provider], assume={"characters_per_token": 4}, **limits)
    return found.cost / billed_at_a_server(scenario, provider, latency, **limits)


def dry_run(*command):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "careb", *command, "--out", f"{folder}/none", "--dry-run", "--json"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def print_tokens():
    """The default guess at a prompt's tokens, against real tokenizers."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    village, model = careb.load_scenario("village", rounds=3), ScriptedModel(lambda prompt, answer: "Pass.")
    guessed = careb.estimate(village, model=model).input_tokens
    careb.run(village, model=model, attempts=1, fallback="rules", progress=False)
    for name in TOKENIZERS:
        tokenizer = Tokenizer.from_str(Path(hf_hub_download(name, "tokenizer.json")).read_text(encoding="utf-8"))
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # A step since 1.0.
        tokens = sum(len(encoded.ids) for encoded in tokenizer.encode_batch(model.prompts))
        print(f"{name}: {guessed / tokens:.2f}, at {sum(map(len, model.prompts)) / tokens:.1f} characters a token")


def print_check():
    print_tokens()
    for provider in RULES:
        for reflection in REFLECTIONS:
            village = careb.load_scenario("village", rounds=bill.ROUNDS, reflection=reflection)
            print(f"{provider}, {reflection}: {dry_run_over_bill(village, provider, bill.LATENCY):.3f}", flush=True)


def print_row(model, choice, village, suite, hours):
    print(f"| `{model}` | {choice} | ${village:.2f} | ${suite:,.0f} | {hours} |", flush=True)


def print_prices():
    print("| Model | With | One village | `modules` suite | Suite's hours |\n|---|---|--:|--:|--:|")
    for model, choice, flags in CHOICES:
        village = dry_run("run", "village", "--model", model, *flags)
        suite = dry_run("ablate", "modules", "--model", model, *flags)
        print_row(model, choice, village["cost"], suite["cost"], f"{suite['hours']:.0f}")
        flex = [one["cost"] for found in (village, suite) for one in found["alternatives"] if "flex" in one["flag"]]
        if flex:
            print_row(model, f"{choice} and flex" if choice else "flex", *flex, "unknown")
    print(f"\nPrices are from {next(iter(village['priced_by'].values()))}.")


if __name__ == "__main__":
    print_check() if "--check" in sys.argv else print_prices()
