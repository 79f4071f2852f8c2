"""Agents who join and leave, worlds that end, and events that nobody did."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import careb
from careb import Agent, Ask, Event, InputError, Paused, Scenario, World
from careb.metrics import Metric, gini
from careb.testing import ScriptedModel
from careb.viewer import agent_data
from careb.worlds import Village


class Word(BaseModel):
    kind: bool


class Inn(World):
    """Everyone greets everyone. `script` says what happens "before" or "after" that, in which round."""

    script: list[tuple[int, str, str, str]] = []

    def act(self, society, when):
        for number, moment, what, name in self.script:
            if (number, moment) == (society.round, when):
                getattr(society, what)(Agent(name, group="guests") if what == "join" else name)

    def round(self, society):
        society.emit(Event(None, "bell", f"The bell rang for day {society.round}."))
        self.act(society, "before")
        yield [Ask(name, "greet", "Greet?", Word, lambda mind: Word(kind=True)) for name in society.names]
        for name in society.names:
            society.record(name, letters=len(name))
            for other in society.names:
                if other != name:
                    society.emit(Event(name, "greeting", f"greeted {other}", target=other, benefit=1, respect=1))
        self.act(society, "after")


def inn(*script, rounds=4, **more):
    agents = [Agent("A", group="guests"), Agent("Bb"), Agent("Ccc")]
    return Scenario("inn", world=Inn(script=list(script)), agents=agents, rounds=rounds, **more)


CHANGING = ((2, "before", "join", "Dddd"), (2, "after", "leave", "Bb"), (4, "before", "leave", "Ccc"))


def test_nobody_who_is_absent_is_asked_or_reflects():
    calls = careb.run(inn(*CHANGING), model=ScriptedModel()).table("calls")
    asked = calls[calls["step"] == "greet"].groupby("round")["agent"].agg(list).to_dict()
    reflected = calls[calls["step"] == "bdi"].groupby("round")["agent"].agg(list).to_dict()
    assert asked == {1: ["A", "Bb", "Ccc"], 2: ["A", "Bb", "Ccc", "Dddd"], 3: ["A", "Ccc", "Dddd"], 4: ["A", "Dddd"]}
    assert reflected == asked | {2: ["A", "Ccc", "Dddd"]}


def test_a_newcomer_saw_nothing_before_it_came_and_the_others_remember_who_left():
    result = careb.run(inn(*CHANGING), model=ScriptedModel())
    newcomer, host = result.trace("Dddd").text(prompts=True), result.trace("A", 3).text(prompts=True)
    assert "day 3" in newcomer and "day 1" not in newcomer and "day 2" not in newcomer
    assert "| The bell rang for day 3.\n" in host and "Bb greeted A" in host and "None" not in host
    assert "Joined" in newcomer and "Left" in str(result.trace("Bb", 2))
    with pytest.raises(InputError, match=r"Bb was not there in round 3. Choose one from 1 to 2"):
        result.trace("Bb", 3)


def test_the_viewer_reads_only_the_rounds_in_which_an_agent_was_there(monkeypatch):
    result, read, steps_in = careb.run(inn(*CHANGING)), [], agent_data.steps_in
    monkeypatch.setattr(agent_data, "steps_in", lambda *where: read.append(where[1]) or steps_in(*where))
    counts = [[len(steps) for steps in agent_data.agent_piece(result, place)["rounds"]] for place in (1, 3)]
    assert counts == [[5, 1, 0, 0], [0, 5, 5, 5]] and read == [1, 2, 2, 3, 4]


def test_a_trace_tells_what_nobody_did_after_the_acts_that_led_to_it():
    class Storm(Inn):
        def round(self, society):
            yield from super().round(society)
            society.emit(Event(None, "storm", "The roof fell in."))

    story = str(careb.run(inn(rounds=1).replace(world=Storm())).trace("A"))
    assert story.index("The bell rang") < story.index("> A greeted") < story.index("The roof fell in.")


def test_no_metric_counts_the_absent():
    result = careb.run(inn(*CHANGING))
    network = result.table("network")
    assert network["agents"].tolist() == [3, 4, 3, 2]
    assert network["density"].tolist() == [1, 1, 1, 1] and result.metric("graph_density") == 1
    assert network["state_gini"].tolist() == pytest.approx(
        [gini(x) for x in ([1, 2, 3], [1, 2, 3, 4], [1, 3, 4], [1, 4])]
    )
    assert result.metric("final_letters") == 2.5
    assert result.metric("final_closeness") == 5  # The two who remain are kin.
    agents = result.table("agents").set_index("agent")
    assert agents[["first_round", "last_round"]].to_numpy().tolist() == [[1, 4], [1, 2], [1, 3], [2, 4]]


def test_a_newcomers_starting_ties_are_no_change_of_heart():
    result = careb.run(inn((2, "before", "join", "Dddd"), modules=[]))
    assert result.table("ties")[["agent", "other", "after"]].to_numpy().tolist() == [["Dddd", "A", 5], ["A", "Dddd", 5]]
    assert result.metric("ties_raised") == 0


def test_one_born_after_the_last_question_counts_from_the_next_round():
    result = careb.run(inn((2, "after", "join", "Dddd"), (4, "after", "join", "Eeeee")))
    assert result.table("network")["agents"].tolist() == [3, 3, 4, 4]


def test_an_ended_run_is_complete_and_its_final_measures_are_its_last_rounds(cli):
    model = ScriptedModel()
    result = careb.run(inn((2, "before", "end", "a fire"), rounds=30), model=model, out="r.careb")
    assert (result.status, result.rounds, result.metric("rounds_played")) == ("complete", 2, 2)
    assert result.metric("final_letters") == 2 and result.summary().ended == "a fire"
    assert len(model.prompts) == 2 * 3 * 5
    assert careb.run(inn((2, "before", "end", "a fire"), rounds=30), model=model, out="r.careb").rounds == 2
    assert len(model.prompts) == 30
    assert "a fire" in cli("show", "r.careb").out and "a fire" in result.methods()
    with pytest.raises(InputError, match="from 1 to 2"):
        result.fork(3)


def test_a_metric_can_tell_how_long_an_ended_run_was_meant_to_be():
    class Lasting(Inn):
        def measure_run(self, tables):
            return {"share": Metric(tables.rounds / tables.planned_rounds)}

    world = Lasting(script=[(2, "after", "end", "a fire")])
    assert careb.run(inn(rounds=8).replace(world=world)).metric("share") == 0.25


def test_a_dry_run_says_when_the_rules_ended_the_run():
    found = [careb.estimate(inn(*script), model="openai:any") for script in ([], [(2, "after", "end", "a fire")])]
    assert [(one.calls, one.ended_early) for one in found] == [(60, False), (30, True)]


def test_a_newcomers_own_model_is_called_in_a_run_and_never_in_a_rehearsal():
    model = ScriptedModel()

    class Visited(Inn):
        def setup(self, society):
            society.join(Agent("Guest", model=model))

    scenario = inn(rounds=2, modules=[]).replace(world=Visited())
    careb.Study(scenario, arms={"short": {"rounds": 1}}, seeds=1).run("s", workers=1, progress=False)
    assert len(model.prompts) == 2 + 1


def test_a_run_ends_when_everyone_has_left():
    result = careb.run(inn(*((2, "after", "leave", name) for name in ("A", "Bb", "Ccc"))))
    assert (result.status, result.rounds, result.summary().ended) == ("complete", 2, "everyone has left")


def test_it_resumes_replays_forks_and_is_read_by_every_command(cli):
    whole, model = careb.run(inn(*CHANGING), model=ScriptedModel()), ScriptedModel()
    with pytest.raises(Paused):
        careb.run(inn(*CHANGING), model=model, out="r.careb", max_calls=40)
    result = careb.run(inn(*CHANGING), model=model, out="r.careb")
    assert result.digest == whole.digest == result.replay() == result.fork(3).digest
    assert len(model.prompts) == whole.summary().calls.total
    assert result.fork(3, without="empathy").agents == result.agents
    for command in (["analyze"], ["methods"], ["export", "--out", "t"], ["report", "--out", "r.html"]):
        assert cli(command[0], "r.careb", *command[1:]).code == 0


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ([(1, "before", "join", "Bb")], "'Bb' is taken by an agent who is here already"),
        ([(1, "before", "leave", "Bb"), (2, "before", "join", "Bb")], "'Bb' is taken by an agent who has left"),
        ([(1, "before", "leave", "Bb"), (1, "after", "leave", "Bb")], "Bb has left the society"),
        ([(1, "before", "leave", "Bob")], "Unknown agent 'Bob'"),
        ([(1, "before", "end", " ")], "The reason for ending"),
    ],
)
def test_mistakes_are_refused_with_their_cause(script, message):
    with pytest.raises(InputError, match=message):
        careb.run(inn(*script))


def test_asking_one_who_has_left_is_refused_before_any_call():
    class Forgetful(World):
        def setup(self, society):
            self.names = society.names

        def round(self, society):
            if society.round == 3:
                society.leave("Bb")
            yield [Ask(name, "greet", "Greet?", Word, lambda mind: Word(kind=True)) for name in self.names]

    model = ScriptedModel()
    with pytest.raises(InputError, match="Bb has left the society"):
        careb.run(inn().replace(world=Forgetful()), model=model)
    assert model.prompts == []


def test_a_loop_over_the_names_may_replace_them_and_a_world_may_set_a_tie():
    class Heirs(World):
        def round(self, society):
            for name in society.names:
                society.leave(name)
                society.join(Agent(name + "+"))
                society.remember(name + "+", f"inherited from {name}")
            first, second, _ = society.names
            society.set_closeness(first, second, 1)
            society.record(felt=society.closeness(first, second), returned=society.closeness(second, first))
            yield [Ask(name, "greet", "Greet?", Word, lambda mind: Word(kind=True)) for name in society.names]

    result = careb.run(inn(rounds=2, modules=[]).replace(world=Heirs()), model=ScriptedModel())
    assert result.agents[-3:] == ["A++", "Bb++", "Ccc++"]
    assert (result.metric("felt"), result.metric("returned")) == (1, 3)
    assert "A++ inherited from A+" in result.trace("A++").text(prompts=True)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(1, 4), st.sampled_from(["before", "after"]), st.booleans()), max_size=6))
def test_whoever_comes_and_goes_each_round_counts_just_those_who_took_part(moves):
    here, script = ["A", "Bb", "Ccc"], []
    for place, (number, when, joins) in enumerate(sorted(moves, key=lambda move: (move[0], move[1] == "after"))):
        if joins:
            here.append(f"N{place}")
            script.append((number, when, "join", here[-1]))
        elif len(here) > 2:
            script.append((number, when, "leave", here.pop(0)))
    result = careb.run(inn(*script))
    took_part = result.table("agent_rounds").groupby("round").size().tolist()
    assert result.table("network")["agents"].tolist() == took_part
    assert result.replay() == result.digest


class Generations(Village):
    def round(self, society):
        if society.round == 2:
            society.leave("An")
            society.join(Agent("Eve", group="Li", traits={"preferences": [1, 0, 0]}))
        yield from super().round(society)
        if society.round == 2:
            society.join(Agent("Fay"))
            society.record("Fay", born=True)


def test_the_village_takes_newcomers_and_measures_those_who_are_there(hamlet):
    result = careb.run(hamlet.replace(world=Generations(edge_slope=0.4)))
    table = result.table("agent_rounds").set_index(["round", "agent"])
    assert list(table.loc[3].index) == ["Bo", "Chen", "Dana", "Eve", "Fay"]
    assert table.loc[(2, "Eve"), "preference_A"] == 1
    labour = table.filter(regex="^labour_[ABC]$")
    assert table.loc[(3, "Eve"), "labour_change"] == pytest.approx(
        (labour.loc[3, "Eve"] - labour.loc[2, "Eve"]).abs().sum() / 2
    )
    assert table["labour_change"].isna().groupby("round").sum().tolist() == [4, 2, 1]
    assert result.metric("utility_gini") == pytest.approx(gini(table.groupby("agent")["utility"].mean()))
    assert result.metric("p1_beyond_needs") is None


def test_a_tax_and_a_council_need_only_the_villages_hooks(hamlet):
    class Commune(Village):
        def gather(self, society):
            return [society.names]

        def hand_out(self, society, shares):
            even = {r: sum(share[r] for share in shares.values()) / len(shares) for r in self.resources}
            return dict.fromkeys(shares, even)

    table = careb.run(hamlet.replace(world=Commune())).table("agent_rounds")
    assert set(table["community"]) == {1}
    assert table["received_A"].tolist() == pytest.approx(table.groupby("round")["output_A"].transform("mean").tolist())

    class Thief(Village):
        def hand_out(self, society, shares):
            return dict.fromkeys(shares, -1)

    with pytest.raises(InputError, match=r"In Thief.hand_out, An's amounts are -1"):
        careb.run(hamlet.replace(world=Thief()))


def test_the_agents_table_holds_persona_traits_and_model():
    agents = [
        Agent("An", persona="You farm.", traits={"age": 40, "skills": {"A": 1, "B": 2, "C": 3}}),
        Agent("Bo", model="random"),
    ]
    table = careb.run(Scenario("two", world=Village(), agents=agents, rounds=1)).table("agents")
    assert table.loc[0, ["persona", "model", "age", "skills.B"]].tolist() == ["You farm.", "rules", 40, 2]
    assert table.loc[1, "model"] == "random"


@pytest.mark.parametrize("name", ["dilemma", "influence", "echo-chamber", "peer-feed"])
@pytest.mark.parametrize("joins", [False, True])
def test_a_world_made_for_its_first_agents_refuses_turnover_before_any_call(name, joins):
    scenario, model = careb.load_scenario(name, rounds=1), ScriptedModel()

    class Changing(type(scenario.world)):
        def round(self, society):
            yield from super().round(society)
            society.join(Agent("New")) if joins else society.leave(society.names[0])

    with pytest.raises(InputError, match="made for its first agents"):
        careb.run(scenario.replace(world=Changing(**scenario.world.settings())), model=model)
    assert not model.prompts


def test_the_methods_name_a_model_that_only_a_newcomer_has():
    class Visited(Inn):
        def act(self, society, when):
            if when == "before":
                society.join(Agent("Guest", model="random"))

    methods = careb.run(inn(rounds=1).replace(world=Visited())).methods()
    assert "answered by rules and random" in methods
