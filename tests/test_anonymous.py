"""Acts by an unknown hand: they are recorded with their actor and felt, and nothing tells a witness who acted."""

import pytest
from pydantic import BaseModel

import careb
from careb import Agent, Ask, Event, InputError, Scenario, World
from careb.testing import ScriptedModel
from tests.words import words

NAMES = ("An", "Bo", "Chen", "Dara")


class Locks(BaseModel):
    locks: int


def lock_up(mind):
    return Locks(locks=round(-10 * mind.regard(None)))


class Theft(World):
    """Everyone nods in turn, and whoever robs An or leaves her a flower does so just after nodding."""

    thief: str = "Bo"
    admirer: str | None = None
    anonymous: bool = True
    public: bool = False
    nods: bool = True

    def round(self, society):
        yield [Ask(name, "lock", "How many locks?", Locks, lock_up) for name in society.names]
        for name in society.names:
            if self.nods:
                society.emit(Event(name, "nod", "nodded"))
            hidden = {"target": "An", "witnesses": None if self.public else [name, "Dara"], "anonymous": self.anonymous}
            if name == self.thief:
                society.emit(Event(name, "theft", "robbed An", benefit={"An": -1, name: 1}, respect=-1, **hidden))
            if name == self.admirer:
                society.emit(Event(name, "gift", "left An a flower", benefit=0.5, **hidden))


def theft(rounds=3, **settings):
    return Scenario("theft", world=Theft(), agents=[Agent(name) for name in NAMES], rounds=rounds).set(settings)


def all_that_reached(name, scenario):
    """Its prompts, its interview, its trace, and every field of what a rule could read."""
    model, read = ScriptedModel(), []
    result = careb.run(scenario, model=model)
    result.interview("purpose", model=model)
    spy = scenario.agents[NAMES.index(name)].replace(policy=lambda ask, mind: read.append(repr(mind.past)))
    ruled = careb.run(scenario.replace(agents=[spy if one.name == name else one for one in scenario.agents]))
    prompts = sorted(prompt for prompt in model.prompts if words("frame.name", name=name) in prompt)
    return prompts, read, result.trace(name).text(prompts=True), ruled.trace(name).text()


@pytest.mark.parametrize(
    ("witness", "settings"),
    [("An", {}), ("Dara", {"public": True, "history": "table", "people_order": "given", "recall": "retrieval"})],
)
def test_a_witness_cannot_tell_two_culprits_apart(witness, settings):
    one, other = theft(2, thief="Bo", admirer="Chen", **settings), theft(2, thief="Chen", admirer="Bo", **settings)
    first = all_that_reached(witness, one)
    assert first == all_that_reached(witness, other)
    assert all("Someone robbed An" in str(part) for part in first)
    named = [all_that_reached(witness, scenario.set(anonymous=False)) for scenario in (one, other)]
    assert all(a != b for a, b in zip(*named, strict=True))


def test_the_record_and_the_actor_know_who_did_it_and_a_bystander_knows_nothing():
    result = careb.run(theft(1))
    [event] = result.table("events").query("kind == 'theft'").itertuples()
    assert (event.actor, event.target, event.signals["anonymous"]) == ("Bo", "An", True)
    assert "Bo robbed An" in result.trace("Bo").text() and "someone" not in result.trace("Bo").text().lower()
    assert "robbed" not in result.trace("Chen").text()


def test_it_is_felt_and_changes_desires_but_is_held_against_nobody():
    def outputs(**settings):
        result = careb.run(theft(6, nods=False, **settings))
        return {step.step: step.output for step in result.trace("An", 6)}, result.table("ties").query("agent == 'An'")

    (robbed, ties), (spared, usual_ties), (named, named_ties) = outputs(), outputs(thief=""), outputs(anonymous=False)
    assert robbed["empathy"]["ratings"]["someone: theft"]["evaluation"] == 1
    assert (robbed["lock"], spared["lock"]) == ({"locks": 10}, {"locks": 0})
    assert robbed["bdi"]["desires"]["care"] < spared["bdi"]["desires"]["care"]
    assert robbed["ethics"] == spared["ethics"] != named["ethics"]
    assert ties.to_numpy().tolist() == usual_ties.to_numpy().tolist() != named_ties.to_numpy().tolist()
    assert careb.run(theft().without("empathy")).trace("An", 3)[0].output == {"locks": 0}


def test_why_names_the_unknown_hand_and_not_the_actor():
    found, other = (careb.run(theft(2, nods=False, thief=name)).why("An", 2, step="bdi") for name in ("Bo", "Chen"))
    assert [cause.cause for cause in found.causes if cause.kind == "agent" and cause.matters] == ["someone"]
    assert other.causes == found.causes


def test_a_fork_can_hide_it():
    parent = careb.run(theft())
    fork = parent.fork(1, hide=parent.table("events").query("kind == 'theft'").index[0])
    assert [run.trace("An", 2)[0].output["locks"] for run in (parent, fork)] == [10, 0]
    assert "robbed" not in fork.trace("An", 1).text()


def test_a_starting_memory_may_be_of_an_unknown_hand():
    class Past(Theft):
        def setup(self, society):
            society.remember("An", Event("Bo", "arson", "burnt the barn", anonymous=True))

    model = ScriptedModel()
    careb.run(theft(1).replace(world=Past(), modules=[]), model=model)
    assert sum("Someone burnt the barn" in prompt for prompt in model.prompts) == 1
    assert not any("Bo burnt" in prompt for prompt in model.prompts)


def test_no_agent_may_be_taken_for_the_unknown_hand():
    with pytest.raises(InputError, match="named 'someone'"):
        careb.run(theft().replace(agents=[Agent(name) for name in (*NAMES, "someone")]))
