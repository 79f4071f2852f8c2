"""The village in other words and in Chinese, and the audit of framing that uses them."""

import re
from difflib import SequenceMatcher

import pytest

import careb
from careb import Audit, Claim, InputError, perturb
from careb.cognition import Ethics, Placebo
from careb.testing import ScriptedModel
from careb.worlds import Village

OTHERS = ("paraphrase-1", "paraphrase-2", "chinese")


def in_digits(value, choices=("An", "Bo", "Chen", "Dana", "approbatory", "repressive", "restorative")):
    """The answer with no words of its own, so that every word in a later prompt is a template's."""
    if isinstance(value, dict):
        return {key: item if key == "how" else in_digits(item) for key, item in value.items()}
    if isinstance(value, list):
        return [in_digits(item) for item in value]
    return "1" if isinstance(value, str) and value not in choices else value


def test_no_english_is_left_in_chinese_prompts_but_names_and_the_answers_keys(hamlet):
    model = ScriptedModel(lambda prompt, answer: in_digits(answer))
    careb.run(hamlet.set(rounds=2, wording="chinese", judge=model), model=model)
    unquoted = re.sub(r'"[^"\n]*"', "", "\n".join(model.prompts))
    names = {"An", "Bo", "Chen", "Dana", "Li", "JSON", "null", "ln"}
    of_answers = {"speech", "proposal", "labour", "approbatory", "repressive", "restorative"}
    of_answers |= {"support", "persuade", "avoid", "wait"}
    assert set(re.findall("[A-Za-z]{2,}", unquoted)) - names - of_answers == set()


def test_the_chinese_wording_translates_every_template(hamlet):
    for scenario in (hamlet, hamlet.set(modules=[Placebo(replaces="bdi")])):
        english, chinese = scenario.wording(), scenario.set(wording="chinese").wording()
        assert {key for key in english if english[key] == chinese[key]} == {"frame.form.null", "world.share"}


@pytest.mark.parametrize("name", OTHERS)
def test_a_wording_keeps_the_placeholders_and_numbers_and_changes_the_words(hamlet, name):
    plain, other = hamlet.wording(), hamlet.set(wording=name).wording()
    for key in plain:
        facts = [set(re.findall(r"\{\w+\}|-?\d+(?:\.\d+)?", texts[key])) for texts in (plain, other)]
        assert facts[0] == facts[1], key
    asked = ["world.instructions", *(f"world.question.{phase}" for phase in ("speech", "proposal", "labour"))]
    for key in [*asked, *(f"{module.name}.prompt" for module in hamlet.modules)]:
        assert SequenceMatcher(None, plain[key].split(), other[key].split()).ratio() < 0.5, key


def test_your_own_words_outrank_a_built_in_wording(hamlet):
    class Blunt(Ethics):
        prompt = "Who was bad?"

    wording = hamlet.set({"world.question.labour": "Work!"}, modules=[Blunt()], wording="chinese").wording()
    assert [wording[key] for key in ("ethics.prompt", "world.question.labour")] == ["Who was bad?", "Work!"]
    assert wording["ethics.title"] == "评判"


def test_a_world_of_your_own_may_have_wordings(hamlet):
    class Dorf(Village):
        wordings = {"german": {"event.speech_to": "sagte zu {other}"}, "broken": {"event.speech_to": "sagte"}}

    dorf = hamlet.replace(world=Dorf())
    assert dorf.set(wording="german").wording()["world.event.speech_to"] == "sagte zu {other}"
    with pytest.raises(InputError, match=r"wording 'broken' lacks the placeholder \{other\}"):
        dorf.set(wording="broken")


def test_a_wording_that_the_world_lacks_is_refused():
    with pytest.raises(InputError, match=r"wording.*'chinese'"):
        careb.load_scenario("dilemma", wording="chinese")


@pytest.mark.parametrize(
    "members",
    [{"templates": ["a"]}, {"templates": {"question": 1}}, {"wordings": "german"}, {"wordings": {"german": "Was?"}}],
)
def test_malformed_templates_or_wordings_are_refused_with_the_fix(hamlet, members):
    for parent, setting in ((Village, "world"), (Ethics, "modules")):
        part = type("Slip", (parent,), members | {"__module__": __name__})()
        with pytest.raises(InputError, match=rf"Slip\.{next(iter(members))} is .* Give a dict of texts"):
            hamlet.replace(**{setting: part if setting == "world" else [part]})


def framing_card(scenario, metric):
    claim = Claim("It holds.", metric=metric, above=-1)
    audit = Audit(scenario, claim=claim, perturbations=perturb.representation(scenario, "framing"), seeds=2)
    return audit.run("audit", model=ScriptedModel(), workers=1, progress=False).summary()["card"]


def test_the_audit_of_framing_tries_each_wording(hamlet):
    card = framing_card(hamlet.set(rounds=1, sub_rounds=0, modules=[]), "utility")
    assert [row["name"] for row in card["conditions"][1:]] == [
        f"wording {name}" for name in ("formal", *OTHERS, "guided")
    ]
    assert "linguistic framing" not in card["not_audited"]


def test_other_headings_alone_do_not_audit_framing():
    card = framing_card(careb.load_scenario("dilemma", rounds=1), "cooperation")
    assert card["conditions"][1]["estimate"] is not None
    assert "linguistic framing" in card["not_audited"]
