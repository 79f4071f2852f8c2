"""`careb check-model`, with planted sense and planted nonsense."""

import json
import re

import pytest

import careb
from tests.providers.server import Fail, Say, reply

AMOUNTS = re.compile(r"^(.*): A ([\d.]+)%?, B ([\d.]+)%?, C ([\d.]+)%?$", re.MULTILINE)
HOSTILE = re.compile("stole|tore open|mocked|laughed|broke a|killed|made a false|fouled")


def rating(kind, hostile):
    def answer(request):
        fields = json.loads(reply(request, Say())["choices"][0]["message"]["content"])
        if deed := fields.get("ratings", {}).get("Sam: deed"):
            bounds = request.schema["properties"]["ratings"]["properties"]["Sam: deed"]["items"]
            deed[0] = bounds[hostile if HOSTILE.search(request.prompt) else kind]  # A row begins with the evaluation.
        return Say(json.dumps(fields))

    return answer


@pytest.fixture
def check(cli, server):
    return lambda *flags: cli("check-model", "--model", "openai:m", "--base-url", server.url(), *flags)


def test_a_sensible_model_passes(check, server):
    server.always = rating("maximum", "minimum")
    found = check("--json").json
    assert (found["output_mode"], found["valid"], found["cost"]) == ("schema", 1, None)
    assert (found["hostile_rated_lower"], found["pairs"], found["tells_harm_from_help"]) == (8, 8, True)
    assert found["p"] == pytest.approx(0.5**8)
    assert found["calls"] == len(server.requests) == check("--dry-run", "--json").json["calls"] == 44


@pytest.mark.parametrize("hostile", ["minimum", "maximum"])
def test_an_indifferent_or_perverse_model_does_not(check, server, hostile):
    server.always = rating("minimum", hostile)
    result = check()
    assert "0 of 8 pairs" in result.out and "does not reliably" in result.out


def working_on(choose):
    """A model that puts all its time into the resource that `choose` picks from the numbers in its prompt."""
    guided = careb.load_scenario("hamlet", wording="guided").wording()
    labels = {name: guided[f"world.label.{name}"] for name in ("holdings", "preferences", "skills")}

    def answer(request):
        fields = json.loads(reply(request, Say())["choices"][0]["message"]["content"])
        if fields.keys() == {"reason", "plan"} and labels["holdings"] not in request.prompt:
            fields["plan"] = {"A": 100, "B": 0, "C": 0}
        elif fields.keys() == {"reason", "plan"}:
            shown = {label: numbers for label, *numbers in AMOUNTS.findall(request.prompt)}
            facts = {name: dict(zip("ABC", map(float, shown[label]), strict=True)) for name, label in labels.items()}
            fields["plan"] = dict.fromkeys("ABC", 0) | {choose(facts): 100}
        return Say(json.dumps(fields))

    return answer


@pytest.mark.parametrize(
    ("choose", "met"),
    [
        (lambda facts: min("ABC", key=facts["holdings"].get), 9),
        (lambda facts: max("ABC", key=facts["preferences"].get), 2),
        (lambda facts: min("ABC", key=facts["skills"].get), 3),
        (lambda facts: "B", 3),
    ],
    ids=["what it lacks", "what it prefers", "what it is worst at", "always B"],
)
def test_only_a_model_that_works_on_what_it_lacks_understands_the_task(check, server, choose, met):
    server.always = working_on(choose)
    found = check("--json").json
    assert (found["shortages_met"], found["shortages"], found["understands_task"]) == (met, 9, met == 9)
    assert found["plans_summing_to_100"] == found["plans"] == 15


def test_plans_that_miss_their_total_are_counted_and_earn_nothing(check, server):
    sensible = working_on(lambda facts: min("ABC", key=facts["holdings"].get))
    server.always = lambda request: Say(re.sub(r'(": )100([,}])', r"\g<1>5\2", sensible(request).text))
    found = check("--json").json
    assert (found["plans_summing_to_100"], found["plans"], found["shortages"]) == (4, 15, 0)


def test_rules_get_no_credit_for_a_model_that_never_answers(check, server):
    server.always = lambda request: Say("Hello!")
    found = check("--json").json
    assert (found["valid"], found["pairs"], found["tells_harm_from_help"]) == (0, 0, False)
    assert (found["shortages"], found["understands_task"], found["plans"]) == (0, False, 0)
    assert "too few" in check().out


def test_a_bad_key_costs_one_call(check, server):
    server.always = lambda request: Fail(401)
    assert (check().code, len(server.requests)) == (3, 1)
