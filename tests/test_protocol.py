"""What a model is told in the village, and what becomes of its plans."""

from collections import defaultdict
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

import careb
from careb import Ask, Event, InputError, Module
from careb.core.sampling import apportion, sample
from careb.core.schema import schema_of
from careb.testing import ScriptedModel
from careb.worlds import Village
from tests.benchmarks.prompts import measure
from tests.words import fixed_words, words

STEPS = {"sentences": "speech", "suggestions": "proposal", "ratings": "empathy", "judgments": "ethics"}
STEPS |= {"levels": "identity", "beliefs": "bdi", "mood": "mood", "descriptions": "placebo", "plan": "labour"}
STRICTNESS = "ethics.label.your strictness (-0.5 lenient, 0.5 strict)"
REFLECTION = {"empathy", "ethics", "identity", "bdi"}
EMPTY = {"A": 0, "B": 0, "C": 0}


def step_of(answer):
    return next(step for key, step in STEPS.items() if key in answer)


def telltale(prompt, answer):
    """Each text says where it came from."""
    match step_of(answer):
        case "bdi":
            answer |= {"beliefs": "BELIEF", "goals": "GOAL", "plan": "SCHEME"}
        case "ethics":
            answer["judgments"] = {name: {"reason": "BLAME", "verdict": "repressive"} for name in answer["judgments"]}
        case "identity":
            answer |= {"reason": "DISTANCE", "levels": dict.fromkeys(answer["levels"], 1)}
        case "mood":
            answer["mood"] = "GLOOM"


def prompts(scenario, number=2, script=telltale):
    """An's last prompt for each step of that round."""
    steps = careb.run(scenario.set(rounds=number, edge_slope=1), model=ScriptedModel(script)).trace("An", number)
    return {step.step: "\n".join(text for _, text in step.calls[0].prompt) for step in steps if step.calls}


def is_to(name, prompt):
    return words("frame.name", name=name) in prompt


def note_heading(module, round):
    heading = words("frame.note", title=words(f"{module}.title"), round=round)
    return words("frame.note.scale", heading=heading, scale=words(f"{module}.scale"))


def showing(found, text):
    return {step for step, prompt in found.items() if text in prompt}


def test_each_step_reads_what_the_papers_chain_gives_it(hamlet):
    found = prompts(hamlet)
    assert showing(found, "GOAL") == {"speech", "proposal", "bdi"}
    assert showing(found, "BELIEF") == showing(found, "SCHEME") == {"proposal", "bdi"}
    assert showing(found, "BLAME") == {"identity", "bdi"}
    assert showing(found, "DISTANCE") == {"bdi"}
    assert showing(found, note_heading("empathy", 2)) == {"ethics", "identity", "bdi"}
    assert showing(found, fixed_words("frame.ties")) == {"proposal", "empathy", "ethics", "identity", "bdi"}
    assert showing(found, words(STRICTNESS)) == {"proposal", "labour", "ethics", "identity", "bdi"}
    assert showing(found, words("world.label.each member received")) == {"empathy", "ethics", "identity", "bdi"}
    assert showing(found, words("world.label.total utility")) == REFLECTION
    assert showing(found, words("world.label.holdings") + ":") == REFLECTION
    assert showing(found, words("world.label.skills") + ":") == {"proposal", *REFLECTION}
    assert showing(found, '- "to"') == {"speech", "proposal"}  # Its choices are the members' names.
    assert showing(found, words("frame.history.round", round=1)) == REFLECTION
    assert showing(found, words("world.label.preferences")) == set(found)
    assert not showing(found, words("world.label.shortest of"))
    assert showing(found, fixed_words("world.instructions")) == set(found)


def test_without_bdi_the_other_modules_reach_actions(hamlet):
    assert showing(prompts(hamlet.without("bdi")), "BLAME") == {"speech", "proposal", "labour", "identity"}
    # A placebo digests nothing, so it must not cut them off either.
    placebo = careb.arms.placebo(hamlet, "bdi")["placebo bdi"]
    assert showing(prompts(placebo), "BLAME") >= {"speech", "proposal", "labour"}


def test_speech_and_labour_hear_only_their_part_of_the_talk(hamlet):
    def script(prompt, answer):
        if step_of(answer) == "speech":
            return {"to": None, "sentences": ["TALK"]}
        if step_of(answer) == "proposal" and is_to("Bo", prompt):
            advice = [{"to": to, "plan": {"A": n, "B": 100 - n, "C": 0}} for to, n in (("An", 91), ("Chen", 92))]
            return answer | {"plan": {"A": 93, "B": 7, "C": 0}, "suggestions": advice}
        return None

    found = prompts(hamlet.set(modules=[]), 1, script)
    assert showing(found, "TALK") == set(found)
    assert showing(found, "A 91%, B 9%") == {"proposal", "labour"}
    assert showing(found, "A 92%, B 8%") == showing(found, "A 93%, B 7%") == {"proposal"}


def test_what_a_user_adds_to_the_village_reaches_every_step(hamlet):
    class Stormy(Village):
        def observe(self, society, agent):
            return {**super().observe(society, agent), "sky": "GREY"}

        def round(self, society):
            if society.round == 1:
                society.emit(Event("Bo", "speech", "cried STORM"))
            yield from super().round(society)

    found = prompts(hamlet.replace(world=Stormy()))
    assert showing(found, "GREY") == showing(found, "STORM") == set(found)


def test_the_guided_wording_shows_every_step_more_and_results_name_it(hamlet):
    guided = hamlet.set(wording="guided")
    found = prompts(guided)
    for text in (words("world.label.shortest of") + ":", words("frame.history.round", round=1)):
        assert showing(found, text) == set(found)
    brief = guided.set(rounds=1, modules=[])
    run, study = (
        careb.run(brief),
        careb.Study(brief, arms={"rich": {"productivity": 2}}, seeds=1).run("study", workers=1),
    )
    assert all("wording guided" in text for text in (repr(run), run.methods(), str(study), study.methods()))
    assert "wording" not in repr(careb.run(brief.set(wording="plain")))


def about(prompt):
    return [line for line in prompt.splitlines() if words(STRICTNESS) in line]


@pytest.mark.parametrize("off", [["ethics"], ["empathy", "ethics", "identity", "bdi"]])
def test_an_agent_is_who_it_is_whichever_modules_are_on(hamlet, off):
    whole, less = (prompts(one.set(sub_rounds=1), 1) for one in (hamlet, hamlet.without(*off)))
    assert [len(about(whole[step])) for step in ("labour", "ethics")] == [1, 1]
    assert all(about(less[step]) == about(whole[step]) for step in less)


def test_an_agent_with_a_persona_has_only_the_bias_that_it_was_given(hamlet):
    def told(**traits):
        an = hamlet.agents[0].replace(persona="You forgive everything.", traits=traits)
        found = prompts(hamlet.set(agents=[an, *hamlet.agents[1:]], sub_rounds=1), 1)
        return {line for prompt in found.values() for line in about(prompt)}

    assert told() == set()
    assert told(bias=-0.4) == {f"{words(STRICTNESS)}: -0.4"}


def test_a_module_cannot_give_an_agent_a_trait(hamlet):
    class Gloomy(Moody):
        def prompt_profile(self, mind):
            return {"temper": "gloomy"}

    with pytest.raises(InputError, match="Move it to the world's profile"):
        hamlet.set(modules=[Gloomy()])


class Mood(BaseModel):
    mood: str


class Moody(Module):
    name, output, prompt = "mood", Mood, "How are you?"

    def rule(self, mind):
        return Mood(mood="well")


class Digested(Moody):
    acts_through = "bdi"


def test_a_users_module_reaches_actions_unless_it_says_otherwise(hamlet):
    assert showing(prompts(hamlet.set(modules=[Moody(), "bdi"])), "GLOOM") == {
        "speech", "proposal", "labour", "mood", "bdi",
    }  # fmt: skip
    assert showing(prompts(hamlet.set(modules=[Digested(), "bdi"])), "GLOOM") == {"mood", "bdi"}
    # A module that runs before this one has not seen its output.
    assert "labour" in showing(prompts(hamlet.set(modules=["bdi", Digested()])), "GLOOM")


def test_notes_are_dated_and_levels_are_shown_once_and_after_the_floor_for_kin(hamlet):
    prompt = prompts(hamlet, 1)["bdi"]
    assert note_heading("identity", 1) in prompt
    assert words("identity.label.levels") + ": " not in prompt
    levels = prompt.partition(words("frame.ties", default=3) + ":\n")[2].splitlines()[0]
    assert set(levels.split(", ")) - {"Bo 3", "Chen 3"} == {"Dana 1"}
    assert note_heading("bdi", 2) in prompts(hamlet, 3)["bdi"]


def test_reflection_sees_the_outcome_that_was_recorded(hamlet):
    result = careb.run(hamlet.set(rounds=2, edge_slope=1, wording="guided"), model=ScriptedModel())
    facts, table = result.trace("An", 2)[-1].input["facts"], result.table("agent_rounds")
    last = table[table["round"] == 2].set_index("agent")
    for resource in "ABC":
        assert facts["your community made"][resource] == pytest.approx(last[f"output_{resource}"].sum(), abs=0.006)
        received = {name: amounts[resource] for name, amounts in facts["each member received"].items()}
        assert received == pytest.approx(last[f"received_{resource}"].to_dict(), abs=0.006)
    assert facts["total utility"] == pytest.approx(table[table["agent"] == "An"]["utility"].sum(), abs=0.006)
    assert last.loc["An", f"holding_{facts['shortest of'][0]}"] == pytest.approx(0, abs=1e-9)


def test_an_agent_remembers_what_it_promised_and_was_promised_for_one_round(hamlet):
    turns = defaultdict(int)

    def numbered(prompt, answer):
        if step_of(answer) == "speech":
            name = next(agent.name for agent in hamlet.agents if is_to(agent.name, prompt))
            turns[name] += 1
            return {"to": {"Bo": "An", "Chen": "Dana"}.get(name), "sentences": [f"Word {turns[name]} of {name}"]}
        return None

    prompt = prompts(hamlet, 3, numbered)["empathy"]
    third, second, first = (prompt.index(words("frame.history.round", round=number)) for number in (3, 2, 1))
    assert third < second < first
    earlier = prompt[second:]
    spoken = {f"Word {turn} of {name}" for turn in range(1, 5) for name in ("An", "Bo", "Chen", "Dana")}
    assert {word for word in spoken if word in earlier} == {"Word 4 of An", "Word 4 of Bo"}
    for actor, event, times in (("An", "plan", 1), ("Bo", "plan", 0), ("Bo", "labour", 2)):
        line = words("frame.history.event", actor=actor, text=fixed_words(f"world.event.{event}"))
        assert earlier.count(line) == times


def planning(plan, step):
    def script(prompt, answer):
        if step_of(answer) == step and fixed_words("frame.again") not in prompt:
            suggestions = [{"to": "Dana", "plan": plan}] if is_to("An", prompt) else []
            return answer | {"plan": plan} | ({"suggestions": suggestions} if step == "proposal" else {})
        return None

    return ScriptedModel(script)


@pytest.fixture
def brief(hamlet):
    return hamlet.set(rounds=1, sub_rounds=1, edge_slope=1, modules=[])


def test_an_empty_plan_never_becomes_behaviour(brief):
    silent = careb.run(brief, model=planning(EMPTY, "proposal"))
    assert "proposal" not in set(silent.table("events")["kind"])
    assert set(silent.table("calls")["status"]) == {"ok"}

    idle = careb.run(brief, model=planning(EMPTY, "labour"))
    calls = idle.table("calls").query("step == 'labour' and agent == 'An'")
    assert calls["status"].tolist() == ["invalid", "ok"]
    assert calls["problem"].iloc[0] == words("frame.problem.total", part='"plan"', value=0, total=100)


@pytest.mark.parametrize("step", ["proposal", "labour"])
@pytest.mark.parametrize("plan", [(0, 5, 0), (50, 50, 2), (33, 33, 33)])
def test_a_plan_that_does_not_sum_to_100_is_asked_for_again(brief, plan, step):
    result = careb.run(brief, model=planning(dict(zip("ABC", plan, strict=True)), step))
    calls = result.table("calls").query("step == @step and agent == 'An'")
    assert calls["status"].tolist() == ["invalid", "ok"]
    assert calls["problem"].iloc[0] == words("frame.problem.total", part='"plan"', value=sum(plan), total=100)
    assert result.replay()


def test_after_the_same_mistake_twice_a_model_is_asked_afresh(brief):
    asked = []

    def script(prompt, answer):
        if step_of(answer) == "labour" and is_to("An", prompt):
            asked.append(prompt)
            answer["plan"] = {"A": 0, "B": 54 if len(asked) < 4 else 100, "C": 0}

    result = careb.run(brief, model=ScriptedModel(script), attempts=4)
    assert [prompt == asked[0] for prompt in asked] == [True, False, True, False] and result.replay()


def test_a_policys_zeros_and_a_forced_plan_that_misses_the_total_are_refused(brief):
    idle = {"reason": "", "plan": EMPTY}
    agents = [one.replace(policy=lambda ask, mind: idle if ask.phase == "labour" else None) for one in brief.agents]
    with pytest.raises(InputError, match="sums to 0"):
        careb.run(brief.set(agents=agents))
    with pytest.raises(InputError, match="sums to 5"):
        careb.run(brief).fork(1, agent="An", force={"labour": {"plan": EMPTY | {"B": 5}}})


def test_a_policy_gives_weights_and_sees_fractions(brief):
    seen = {}

    def policy(ask, mind):
        seen[mind.name, ask.phase] = ask.sees
        suggestions = [{"to": "Bo", "plan": {"A": 1, "B": 3, "C": 0}}] if mind.name == "An" else []
        plan = {"reason": "", "plan": {"A": 1, "B": 0, "C": 1}}
        return {"proposal": plan | {"suggestions": suggestions}, "labour": plan}.get(ask.phase)

    agents = [agent.replace(policy=policy) for agent in brief.agents]
    assert careb.run(brief.set(agents=agents)).table("agent_rounds")["labour_A"].eq(0.5).all()
    assert seen["Bo", "labour"]["plans proposed to you"] == {"An": {"A": 0.25, "B": 0.75, "C": 0}}
    assert seen["Bo", "labour"]["your community"]["An"]["skills"] == {"A": 2, "B": 2, "C": 2}


def heeding(brief, worked):
    """All announce 50, 30, 20, and Bo advises An to do 20, 60, 20."""

    def policy(ask, mind):
        advice = [{"to": "An", "plan": {"A": 20, "B": 60, "C": 20}}] if mind.name == "Bo" else []
        return {
            "proposal": {"reason": "", "plan": {"A": 50, "B": 30, "C": 20}, "suggestions": advice},
            "labour": {"reason": "", "plan": dict(zip("ABC", worked, strict=True))},
        }.get(ask.phase)

    return brief.set(agents=[agent.replace(policy=policy) for agent in brief.agents])


@pytest.mark.parametrize(
    ("worked", "advised", "unadvised"),
    [((50, 30, 20), 0.5, 0.5), ((20, 60, 20), 0.5, -0.7), ((40, 40, 20), 0.5, 0.1), ((60, 20, 20), 0.1, 0.1)],
)
def test_taking_advice_is_no_broken_word(brief, worked, advised, unadvised):
    events = careb.run(heeding(brief, worked)).table("events").query("kind == 'labour'").set_index("actor")
    assert events["text"].nunique() == 1
    assert [events.loc[name, "signals"]["respect"] for name in ("An", "Chen")] == pytest.approx([advised, unadvised])


@pytest.mark.parametrize("wording", ["plain", "guided"])
@pytest.mark.parametrize("kind", ["speech", "proposal", "labour"])
def test_a_hidden_event_reaches_nobody(hamlet, wording, kind):
    def script(prompt, answer):
        if is_to("Bo", prompt) and step_of(answer) == kind:
            plan = {"A": 91, "B": 9, "C": 0}
            said = {"to": "An", "sentences": ["A 91%"], "suggestions": [{"to": "An", "plan": plan}]}
            said["plan"] = EMPTY if kind == "proposal" else plan
            return {key: said.get(key, "") for key in answer}
        return None

    def told(run):
        calls = run.table("calls")
        return {name for name in calls["agent"] if "A 91%" in str([c.prompt for s in run.trace(name) for c in s.calls])}

    scenario = hamlet.set(rounds=1, sub_rounds=1, edge_slope=1, modules=["bdi"], wording=wording)
    run = careb.run(scenario, model=ScriptedModel(script))
    assert told(run) == {"An", "Bo", "Chen", "Dana"}
    [row] = run.table("events").query("actor == 'Bo' and kind == @kind").index
    assert told(run.fork(at=1, hide=row)) == {"Bo"}


def test_plans_are_shown_and_asked_for_in_one_unit(hamlet):
    def script(prompt, answer):
        if step_of(answer) == "proposal" and is_to("Bo", prompt):
            answer["suggestions"] = [{"to": "An", "plan": {"A": 54, "B": 46, "C": 0}}]

    prompt = prompts(hamlet.set(wording="guided"), 1, script)["labour"]
    plan = ", ".join(
        words("world.share", resource=name, percent=part) for name, part in zip("ABC", (54, 46, 0), strict=True)
    )
    assert (
        words("frame.history.event", actor="Bo", text=words("world.event.suggestion", other="An", plan=plan)) in prompt
    )
    assert "  Bo: A 54%, B 46%, C 0%" in prompt


def test_a_long_sentence_is_kept_whole(brief):
    sentence = "We should make more of what we lack, " * 8 + "and so on."
    model = ScriptedModel(lambda prompt, answer: answer | {"sentences": [sentence]} if "to" in answer else None)
    assert set(careb.run(brief, model=model).table("events").query("kind == 'speech'")["quote"]) == {sentence}


def test_the_prompts_of_a_village_keep_to_their_budget():
    sent = measure(seed=1)
    assert (sent.calls <= 9, sent.characters <= 47_000, sent.new <= 14_000) == (True, True, True), sent


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=26), st.integers(1, 500))
def test_a_total_is_divided_whole_and_to_within_one(weights, total):
    parts = list(apportion(dict(enumerate(weights)), total).values())
    exact = [total * weight / sum(weights) if any(weights) else total / len(weights) for weight in weights]
    assert sum(parts) == total
    assert all(abs(part - share) < 1 for part, share in zip(parts, exact, strict=True))


class Budget(BaseModel):
    coins: dict[str, Annotated[int, Field(ge=0, le=12)]] = Field(json_schema_extra={"total": 12})


class Overdrawn(BaseModel):
    coins: dict[str, float] = Field(json_schema_extra={"total": 12})


@given(st.randoms())
def test_a_users_answer_may_have_a_total(rng):
    assert sum(sample(schema_of(Budget, {"coins": ["x", "y", "z"]}), rng)["coins"].values()) == 12


def test_mistakes_in_these_hooks_name_the_fix(hamlet):
    class Wordless(Moody):
        def prompt_note(self, mind, output, reads):
            return output.mood

    with pytest.raises(InputError, match="whole numbers from 0 to that total"):
        schema_of(Overdrawn, {"coins": ["x"]})
    with pytest.raises(InputError, match="Did you mean 'desires'"):
        Ask("An", "vote", "?", Mood, Moody().rule, reads=["desire"])
    with pytest.raises(InputError, match="Give a list"):
        Ask("An", "vote", "?", Mood, Moody().rule, reads="ties")
    with pytest.raises(InputError, match="Return a dict"):
        prompts(hamlet.set(modules=[Wordless()]))
