"""Every word that a model reads comes from a template that a scenario can replace."""

import json
import re
from string import Formatter

import pytest

import careb
from careb import InputError
from careb.testing import ScriptedModel

SMALL = {
    "hamlet": {"rounds": 2, "max_events": 12},
    "dilemma": {"rounds": 2, "statistics": True, "framing": "risk", "history": "table", "persona": "table"},
    "influence": {"size": 4, "degree": 2, "rounds": 2},
    "echo-chamber": {"size": 10, "degree": 4, "rounds": 3, "activation": 1},
    "peer-feed": {"rounds": 2, "feed": "single-source", "wording": "formal"},
    "placebo": {"rounds": 1},
}
QUOTED = re.compile('"[^"]*"')
WORD = re.compile("[A-Za-z]{2,}")


def without_letters(template):
    return "".join(
        re.sub("[A-Za-z]", "字", text) + ("" if name is None else f"{{{name}}}")
        for text, name, _, _ in Formatter().parse(template)
    )


@pytest.mark.parametrize("name", SMALL)
def test_a_translation_leaves_no_english_but_names_and_the_answers_own_keys(name):
    scenario = careb.load_scenario("hamlet" if name == "placebo" else name, **SMALL[name])
    if name == "placebo":
        scenario = careb.arms.placebo(scenario, "ethics")["placebo ethics"]
    if name in ("influence", "echo-chamber"):
        scenario = scenario.set(topic="字")
    scenario = scenario.replace(agents=[agent.replace(persona={"名": "字"}) for agent in scenario.agents])
    allowed = {*(word for agent in scenario.agents for word in WORD.findall(f"{agent.name} {agent.group}"))}
    spoilt = iter(["", "{}", "字"])

    def script(prompt, answer):
        form = "\n".join(line for line in prompt.splitlines() if line.lstrip().startswith('- "'))
        keys_and_choices = set(QUOTED.findall(form))
        allowed.update(WORD.findall(" ".join(keys_and_choices)))
        reply = QUOTED.sub(
            lambda text: text[0] if text[0] in keys_and_choices else '"字"', json.dumps(answer, ensure_ascii=False)
        )
        return next(spoilt, reply)

    model = ScriptedModel(script)
    translated = {key: without_letters(text) for key, text in scenario.wording().items()}
    careb.run(scenario.replace(templates=translated, judge=model), model=model, attempts=4)
    assert {word for prompt in model.prompts for word in WORD.findall(prompt)} - allowed == set()


def test_a_modules_prompt_is_changed_with_set_and_replays_without_it(cli, hamlet):
    model = ScriptedModel()
    changes = {"ethics.prompt": "Who did right, {{friend}}?", "ethics.Judgment.verdict": "pick one"}
    careb.run(hamlet.set(changes, rounds=1), model=model, out="a.careb")
    assert (
        sum("Who did right, {friend}?" in prompt and '"verdict" (pick one)' in prompt for prompt in model.prompts) == 4
    )
    assert not any(hamlet.wording()["ethics.prompt"] in prompt for prompt in model.prompts)
    assert cli("replay", "a.careb").code == 0
    shown = cli("templates", "dilemma", "--set", "bdi.prompt=Think, then 1,2.", "--set", "modules=all", "--json").json
    assert shown["bdi.prompt"] == "Think, then 1,2."
    assert f"frame.round = {shown['frame.round']}" in cli("templates", "dilemma").out


def test_a_placebo_does_not_take_the_prompt_of_the_module_that_it_replaces(hamlet):
    arm = careb.arms.placebo(hamlet.set({"ethics.prompt": "Judge!"}, rounds=1), "ethics")["placebo ethics"]
    model = ScriptedModel()
    careb.run(arm, model=model)
    assert model.prompts and not any("Judge!" in prompt for prompt in model.prompts)


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        ("frame.kin", "Your family is {family}.", "lacks the placeholder {kin}"),
        ("frame.round", "Round {round} of {rounds}.", "unknown placeholder {rounds}. Its placeholders are {round}"),
        ("frame.round", "Round {round.__class__}.", "unknown placeholder"),
        ("frame.round", "Round {round:>999999999}.", "unknown placeholder"),
        ("frame.round", "Round {}.", "unknown placeholder {}"),
        ("frame.round", "Round {round.", "unpaired brace"),
        ("frame.round", "{round}" + "x" * 100_000, "over 100,000"),
        ("empathy.prompt", 'Reply as {"a": 1}', "takes no placeholder"),
        ("empathy.promt", "Feel.", "Did you mean 'empathy.prompt'"),
        ("world.instruction", "Live.", "Did you mean 'world.instructions'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_template_is_refused_when_it_is_given(hamlet, key, text, cause):
    for give in (lambda: hamlet.set({key: text}), lambda: hamlet.replace(templates={key: text})):
        with pytest.raises(InputError, match=re.escape(cause)):
            give()


def test_a_subclass_rewords_one_template_and_keeps_the_rest(hamlet):
    class Harbour(careb.worlds.Village):
        templates = {"instructions": "You live by the sea, off {resources} ({productivity})."}

    model = ScriptedModel()
    careb.run(hamlet.replace(world=Harbour(), rounds=1), model=model)
    assert all(prompt.startswith("You live by the sea, off A, B, C (1).") for prompt in model.prompts)


def test_a_faulty_template_of_a_subclass_is_refused_before_any_call(hamlet):
    class Harbour(careb.worlds.Village):
        templates = {"question.labour": "How do you work, {name}?"}

    with pytest.raises(InputError, match=re.escape("world.question.labour has the unknown placeholder {name}")):
        hamlet.replace(world=Harbour())
