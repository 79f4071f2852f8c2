"""Forks that change one agent, one answer, one event or the seed."""

import pytest
from pydantic import BaseModel, Field

import careb
from careb import Ask, Event, InputError, World
from careb.testing import ScriptedModel
from tests.asking.council import Augury, council, obeying
from tests.test_turnover import inn
from tests.words import words

ALL_ON_B = {"labour": {"plan": {"A": 0, "B": 100, "C": 0}}}


@pytest.fixture(scope="module")
def parent():
    return careb.run(careb.load_scenario("hamlet", rounds=3), progress=False)


def is_for(prompt, name):
    return words("frame.name", name=name) in prompt


def modes(result, number, step):
    return result.table("steps").query(f"round == {number} and step == '{step}'").set_index("agent")["mode"].to_dict()


def test_one_agents_modules_model_or_policy(parent):
    unfeeling = parent.fork(2, agent="An", without="empathy", out="f.careb")
    assert set(modes(unfeeling, 1, "empathy").values()) == {"rules"}
    assert modes(unfeeling, 2, "empathy") == {"An": "off", "Bo": "rules", "Chen": "rules", "Dana": "rules"}
    assert careb.Run("f.careb").replay() == unfeeling.digest != parent.digest

    model = ScriptedModel()
    assert modes(parent.fork(3, agent="Bo", model=model), 3, "labour")["Bo"] == "model"
    assert all(is_for(prompt, "Bo") and words("frame.round", round=3) in prompt for prompt in model.prompts)

    def policy(ask, mind):
        return {"reason": "", **ALL_ON_B["labour"]} if ask.phase == "labour" else None

    steered = parent.fork(2, agent="Dana", policy=policy)
    assert steered.table("agent_rounds").query("agent == 'Dana'")["labour_B"].eq(1).tolist() == [False, True, True]
    assert steered.replay()


def test_a_forced_answer_is_used_once_is_marked_and_costs_no_call(hamlet, cli):
    model = ScriptedModel()
    parent = careb.run(hamlet, model=model)
    made = len(model.prompts)
    fork = parent.fork(2, agent="An", force=ALL_ON_B, out="f.careb")
    assert fork.table("agent_rounds").query("agent == 'An'")["labour_B"].eq(1).tolist() == [False, True, False]
    labour, second = words("world.question.labour"), words("frame.round", round=2)
    assert not any(labour in prompt and second in prompt for prompt in model.prompts[made:])
    assert "FORCED" in str(fork.trace("An", 2)) and cli("replay", "f.careb").code == 0
    assert "An's labour is forced" in cli("show", "f.careb").out
    assert parent.fork(2, agent="An", force={"labour": {}}).digest == parent.digest
    assert fork.fork(1).digest == fork.digest
    with pytest.raises(InputError, match="was the fork's"):
        fork.why("An", 2)


def test_a_hidden_event_reaches_no_rule_and_no_prompt():
    parent = careb.run(council())
    events = parent.table("events")
    [row] = events.index[(events["round"] == 2) & (events["actor"] == "Cleo")]
    assert parent.fork(2, hide=row).table("agent_rounds")["east"].tolist() == [True, False]
    model = obeying("never")
    careb.run(council(), model=model).fork(1, hide=2)
    assert "Cleo" not in model.prompts[2] and model.prompts[3].count("the road east") == 1


def first(run, condition):
    return int(run.table("events").query(condition).index[0])


@pytest.mark.parametrize("at", [1, 2])
def test_a_world_that_still_shows_the_hidden_words_is_refused_before_any_call(at):
    model = obeying("never")
    parent = careb.run(council(repeats_advice=True), model=model)
    row = first(parent, f"round == {at} and actor == 'Cleo'")
    with pytest.raises(InputError, match="still shows its words directly, in Zed's choose"):
        parent.fork(at, hide=row)
    with pytest.raises(InputError, match=r"In the arm 'unheard'.*still shows"):
        careb.Study(parent, at=at, arms={"unheard": {"hide": row}}, seeds=1).run("s")
    assert len(model.prompts) == 2


class Haul(BaseModel):
    fish: int = Field(ge=0, le=9)


class Pond(World):
    """Bo fishes, and then An. The world shows An something of Bo's catch, in this round or the next."""

    shows: str
    heeds: bool = False

    def setup(self, society):
        self.news = {}

    def round(self, society):
        before = self.news
        [haul] = yield [Ask("Bo", "fish", "How many?", Haul, lambda mind: Haul(fish=8))]
        heard = society.emit(Event("Bo", "catch", f"took {haul.fish} fish"))
        rumour = "Someone has been greedy." if haul.fish > 4 else "All is well."
        if self.shows == "event":
            society.emit(Event(None, "rumour", rumour))
        news = {"words": rumour, "name": {"Bo": haul.fish}, "stock": f"Bo has left {20 - haul.fish} fish."}
        self.news = (
            {"news": news.get(self.shows, rumour)} if self.shows != "event" and (heard or not self.heeds) else {}
        )
        sees = before if self.shows == "later" else self.news
        yield [Ask("An", "fish", "How many?", Haul, lambda mind: Haul(fish=len(mind.events)), sees=sees)]


def pond(**settings):
    agents = [careb.Agent("An"), careb.Agent("Bo")]
    return careb.run(careb.Scenario("pond", world=Pond(**settings), agents=agents, rounds=2, modules=[]))


@pytest.mark.parametrize("shows", ["words", "name", "event", "later"])
def test_a_world_that_tells_of_a_hidden_act_in_other_words_is_refused(shows):
    with pytest.raises(InputError, match="still tells what Bo did in other words"):
        pond(shows=shows).fork(1, hide=0)


@pytest.mark.parametrize("settings", [{"shows": "stock"}, {"shows": "words", "heeds": True}])
def test_but_not_one_that_heeds_the_hiding_or_shows_only_what_the_act_brought_about(settings):
    parent = pond(**settings)
    assert [run.trace("An", 1)[0].output["fish"] for run in (parent, parent.fork(1, hide=0))] == [1, 0]


@pytest.mark.parametrize("setting", ["temperature=0", "top_p=0.5", "max_tokens=9", "resample=1"])
def test_what_only_a_model_reads_is_refused_on_rules(cli, parent, setting):
    parent.save("r.careb")
    for command in (("run", "hamlet"), ("fork", "r.careb", "--at", 2, "--out", "f.careb")):
        assert "calls no model" in cli(*command, "--set", setting).err
    changes = dict([setting.split("=")])
    assert parent.fork(3, set=changes, model=ScriptedModel()).status == "complete"


def test_hiding_what_nobody_goes_on_to_notice_is_refused():
    reflecting, idle = careb.run(council([Augury()])), careb.run(council())
    assert reflecting.fork(1, hide=first(reflecting, "kind == 'choice'")).digest != reflecting.digest
    with pytest.raises(InputError, match="to any effect"):
        idle.fork(1, hide=first(idle, "kind == 'choice'"))


@pytest.mark.parametrize("name", ["peer-feed", "echo-chamber"])
def test_a_hidden_post_is_in_no_feed_and_on_no_ballot(name):
    scenario = careb.load_scenario(name, rounds=2)
    parent = careb.run(scenario)

    def shown(run):
        return [data["parent"] for data in run.table("events").query("kind == 'exposure'")["data"]]

    posts = parent.table("events").query("kind == 'post'")
    row = next(row for row, data in posts["data"].items() if data["id"] == shown(parent)[0])
    after = shown(parent.fork(1, hide=row))
    assert after and shown(parent)[0] not in after
    with pytest.raises(InputError, match="Hide the post"):
        parent.fork(2, hide=first(parent, "round == 2 and kind == 'exposure'"))


def test_a_hidden_move_is_not_answered_and_a_hidden_message_moves_nobody():
    traitor = careb.Agent("An", policy=lambda ask, mind: {"reason": "", "action": "defect"})
    game = careb.load_scenario("dilemma", rounds=3, opponent="tit-for-tat")
    parent = careb.run(game.replace(agents=[traitor, careb.Agent("Bo")]))
    paid = [run.table("agent_rounds").query("agent == 'An'")["payoff"] for run in (parent, parent.fork(1, hide=0))]
    assert [list(points) for points in paid] == [[5, 1, 1], [5, 5, 1]]

    pair = [careb.Agent("An", traits={"opinion": 0.2}), careb.Agent("Bo", traits={"opinion": 0.6})]
    parent = careb.run(careb.Scenario("two", world=careb.worlds.Influence(), agents=pair, rounds=1))
    fork = parent.fork(1, hide=first(parent, "actor == 'Bo'"))
    assert fork.table("agent_rounds")["opinion"].tolist() == pytest.approx([0.2, 0.4])


def test_in_the_village_a_hidden_proposal_is_hidden_everywhere(hamlet):
    def script(prompt, answer):
        if "suggestions" in answer:
            mine = [{"to": "An", "plan": {"A": 97, "B": 2, "C": 1}}] if is_for(prompt, "Bo") else []
            return answer | {"suggestions": mine}
        return None

    model = ScriptedModel(script)
    parent = careb.run(hamlet.set(rounds=1, sub_rounds=1, edge_slope=1, modules=[]), model=model)
    [row] = parent.table("events").query("actor == 'Bo' and target == 'An' and kind == 'proposal'").index
    assert "97%" in parent.trace("An").text(prompts=True)
    assert "97%" not in parent.fork(1, hide=row).trace("An").text(prompts=True)


def test_and_hidden_labour_still_feeds_the_community(parent):
    fork = parent.fork(2, hide=first(parent, "round == 2 and kind == 'labour'"))
    assert fork.table("rounds")["utility"][:2].equals(parent.table("rounds")["utility"][:2])


def test_a_new_seed_changes_only_what_follows(parent):
    futures = [parent.fork(2, seed=seed) for seed in (1, 2, 2, 3)]
    assert futures[0].digest == parent.digest != futures[1].digest == futures[2].digest != futures[3].digest
    first = [run.table("steps").query("round == 1") for run in (parent, futures[1])]
    assert first[0].equals(first[1]) and futures[1].replay()

    forced = [parent.fork(2, agent="An", force=ALL_ON_B, seed=seed).table("agent_rounds") for seed in (2, 3)]
    assert forced[0].query("round == 2").equals(forced[1].query("round == 2"))
    assert not forced[0].equals(forced[1])


def test_the_command(cli, parent):
    parent.save("r.careb")
    flags = ["--agent", "An", "--force", 'labour={"plan": {"A": 0, "B": 100, "C": 0}}', "--seed", 5]
    made = cli("fork", "r.careb", "--at", 2, "--out", "f.careb", *flags, "--json").json
    assert made["digest"] == parent.fork(2, agent="An", force=ALL_ON_B, seed=5).digest
    assert "not JSON" in cli("fork", "r.careb", "--at", 2, "--out", "g.careb", "--force", "labour=B").err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agent": "An"}, "Nothing is changed of An"),
        ({"agent": "Ann", "without": "bdi"}, "Did you mean 'An'"),
        ({"agent": "An", "without": "guilt"}, "Unknown module"),
        ({"policy": print}, "Name it"),
        ({"force": ALL_ON_B}, "name the agent"),
        ({"agent": "An", "force": {"labor": {}}}, "Did you mean 'labour'"),
        ({"agent": "An", "force": {"labour": {"plans": 1}}}, "Did you mean 'plan'"),
        ({"agent": "An", "force": {"labour": {"plan": {"Z": 100}}}}, "not a valid Labour"),
        ({"hide": 0}, "The events of round 2 are rows"),
        ({"seed": 1.5}, "Give a whole number"),
    ],
)
def test_mistakes_are_refused(parent, change, message):
    with pytest.raises(InputError, match=message):
        parent.fork(2, **change)


def test_a_fork_that_replaced_a_policy_keeps_the_code_of_both():
    def north(ask, mind):
        return {"road": "north"}

    def east(ask, mind):
        return {"road": "east"}

    scenario = council()
    parent = careb.run(scenario.replace(agents=[*scenario.agents[:-1], scenario.agents[-1].replace(policy=north)]))
    fork = parent.fork(2, agent="Zed", policy=east)
    assert fork.replay() == fork.digest != parent.digest


def test_a_new_seed_is_not_overtaken_by_a_later_one_of_the_parent():
    parent = careb.run(careb.load_scenario("dilemma", rounds=6), model="random")
    assert parent.fork(4, seed=7).fork(2, seed=8).digest == parent.fork(2, seed=8).digest


def test_the_dry_run_of_a_fork_follows_its_parents_history(cli):
    """The model's villagers do other things than the rules would, so on rules this event does not happen."""
    parent = careb.run(careb.load_scenario("hamlet", rounds=2), model=ScriptedModel(), out="parent.careb")
    last = parent.table("events").query("round == 2 and kind == 'proposal'").index[-1]
    dry = ("fork", "parent.careb", "--at", 2, "--out", "fork.careb", "--dry-run", "--json")
    assert cli(*dry).json["calls"] == 0
    assert 0 < cli(*dry, "--hide", last).json["calls"] < parent.summary().calls.total / 2


def test_an_agent_who_has_left_cannot_be_changed():
    parent = careb.run(inn((1, "after", "leave", "Bb")))
    with pytest.raises(InputError, match="Bb left in round 1"):
        parent.fork(2, agent="Bb", model="random")


@pytest.mark.parametrize("at", [1, 2, 3])
def test_a_newcomer_is_changed_whether_it_has_come_or_is_yet_to(at, cli):
    parent, model = careb.run(inn((2, "before", "join", "Dddd"))), ScriptedModel()
    fork = parent.fork(at, agent="Dddd", without="ec", model=model, out="f.careb")
    for number in (2, 3, 4):
        greeting, feeling = ("model", "off") if number >= at else ("rules", "rules")
        others = {"A": "rules", "Bb": "rules", "Ccc": "rules"}
        assert modes(fork, number, "greet") == others | {"Dddd": greeting}
        assert modes(fork, number, "empathy") == others | {"Dddd": feeling}
    assert all(is_for(prompt, "Dddd") for prompt in model.prompts)
    assert careb.Run("f.careb").replay(inn((2, "before", "join", "Dddd"))) == fork.digest
    assert (
        f"From round {at} on, Dddd has empathy off and is played by ScriptedModel:test." in cli("show", "f.careb").out
    )
    players = "rules, then " * (at == 3) + "ScriptedModel:test"
    assert fork.table("agents")["model"].tolist() == ["rules", "rules", "rules", players]
    assert fork.summary().models == ["rules", "ScriptedModel:test"]
    assert fork.why("Dddd", 4, samples=1)["calls"]["total"] > 0


@pytest.mark.usefixtures("no_figures")
def test_a_newcomers_change_outlasts_a_shock_and_a_later_fork_and_can_be_an_arm():
    parent = careb.run(inn((2, "before", "join", "Dddd")).at(3, until=3, without="ethics"))
    rude = parent.fork(2, agent="Dddd", policy=lambda ask, mind: {"kind": False})
    later = rude.fork(4, agent="Dddd", model="rules")
    assert [modes(rude, number, "greet")["Dddd"] for number in (2, 3, 4)] == ["scripted"] * 3
    assert [modes(later, number, "greet")["Dddd"] for number in (2, 3, 4)] == ["scripted", "scripted", "rules"]
    with pytest.raises(InputError, match="Did you mean 'empathy'"):
        parent.fork(2, agent="Dddd", without="empahty")

    arms = {"numb": {"agent": "Dddd", "without": "empathy"}}
    futures = careb.Study(parent, at=3, arms=arms, metrics=["letters"], seeds=1).run("futures", workers=1)
    felt = futures.table("steps").query("agent == 'Dddd' and step == 'empathy' and round == 4")
    assert dict(zip(felt["arm"], felt["mode"], strict=True)) == {"baseline": "rules", "numb": "off"}
