"""What a mind attends to in a crowd, and what it recalls."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from scipy.stats import chisquare

import careb
from careb import Agent, Ask, Event, InputError, Scenario, World
from careb.cognition import Recall, Retrieval
from careb.testing import ScriptedModel
from tests.words import words


class Held(BaseModel):
    texts: list[str]


def minds(script, size=2, rounds=1, question="What now?", setup=None, model=None, **settings):
    """Plays `script(society)` in each round, and gives each agent's last events and memories by their texts."""
    held = {}

    class Scripted(World):
        reflects = False

        def setup(self, society):
            if setup:
                setup(society)

        def round(self, society):
            def rule(mind):
                held[mind.name] = [e.text for e in mind.events], [m.event.text for m in mind.past]
                return Held(texts=[])

            script(society)
            yield [Ask(name, "think", question, Held, rule) for name in society.names]

    agents = [Agent(f"a{i}") for i in range(size)]
    run = careb.run(Scenario("s", world=Scripted(), agents=agents, rounds=rounds, **settings), model=model)
    return held, run


def all_cry(society):
    for name in society.names:
        society.emit(Event(name, "cry", name))


def test_in_a_crowd_every_speaker_is_as_likely_to_be_heard():
    held, run = minds(all_cry, size=300, max_events=31)
    assert all(len(events) == 31 and name in events for name, (events, _) in held.items())
    heard = Counter(text for name, (events, _) in held.items() for text in events if text != name)
    assert len(heard) == 300
    assert chisquare(list(heard.values())).pvalue > 0.01
    assert held == minds(all_cry, size=300, max_events=31)[0]
    assert "269 other events did not fit" in str(run.trace("a0"))


def test_what_is_remembered_of_a_crowd_is_not_cut_by_list_order_either():
    held, _ = minds(all_cry, size=60, rounds=3, max_events=80)
    assert all(past[20:] == events and name in past[:20] for name, (events, past) in held.items())
    assert len({text for _, past in held.values() for text in past[:20]}) == 60


EVENTS = st.lists(
    st.tuples(st.integers(0, 3), st.none() | st.integers(0, 3), st.none() | st.sets(st.integers(0, 3))), max_size=25
)


@settings(max_examples=25)
@given(EVENTS, st.integers(1, 12))
def test_a_mind_holds_only_what_it_witnessed_in_order_and_its_own_first(events, room):
    def script(society):
        for number, (actor, target, witnesses) in enumerate(events):
            audience = None if witnesses is None else [f"a{i}" for i in witnesses]
            aim = None if target is None else f"a{target}"
            society.emit(Event(f"a{actor}", "deed", str(number), target=aim, witnesses=audience))

    held, _ = minds(script, size=4, max_events=room)
    for i in range(4):
        kept = [int(text) for text in held[f"a{i}"][0]]
        own = {n for n, (actor, target, _) in enumerate(events) if i in (actor, target)}
        seen = own | {n for n, (_, _, witnesses) in enumerate(events) if witnesses is None or i in witnesses}
        assert kept == sorted(set(kept)) and len(kept) == min(room, len(seen))
        assert own <= set(kept) <= seen if len(own) <= room else set(kept) <= own


STORY = {
    1: Event("a1", "deed", "mended the well"),
    2: Event("a1", "deed", "stole a goat", benefit=-1),
    3: Event("a1", "deed", "whistled", benefit=0.2),
    4: Event("a1", "deed", "told a secret", witnesses=(), benefit=1),
    5: Event("a1", "deed", "gossiped about the well", fleeting=True),
    6: Event("a1", "deed", "yawned"),
}


def story(society):
    if society.round in STORY:
        society.emit(STORY[society.round])


@pytest.mark.parametrize(
    ("weights", "recalled"),
    [
        ({"importance": 0, "relevance": 0}, ["yawned"]),
        ({"recency": 0, "relevance": 0}, ["stole a goat"]),
        ({"recency": 0, "importance": 0}, ["mended the well"]),
        # With decay 1/2, recency scales to 0, 1/31, 3/31 and 1, so the sums are 1, 1.03, 0.30 and 1.
        ({"decay": 0.5}, ["stole a goat"]),
        ({"count": 3}, ["mended the well", "stole a goat", "yawned"]),
    ],
)
def test_retrieval_against_a_case_worked_by_hand(weights, recalled):
    held, _ = minds(story, rounds=7, question="Who uses the well?", recall=Retrieval(**{"count": 1, **weights}))
    assert held["a0"][1] == recalled


def history(heading, actor, text):
    event = words("frame.history.event", actor=actor, text=text) + words("frame.history.full_stop")
    return f"{words(heading, round=1)}\n{event}"


def test_what_is_recalled_is_in_the_prompt_and_the_trace():
    recall = Retrieval(count=1, recency=0, importance=0)
    _, run = minds(story, rounds=7, question="Who uses the well?", recall=recall, model=ScriptedModel())
    [step] = run.trace("a0", 7)
    _, prompt = step.calls[0].prompt[-1]
    assert history("frame.history.round", "a1", "mended the well") in prompt and "goat" not in prompt
    assert "(recalled from round 1: a1 mended the well)" in str(run.trace("a0", 7))
    assert "remembered: events 1, since round 6" in str(minds(story, rounds=7)[1].trace("a0", 7))


def test_equal_memories_are_not_chosen_by_list_order():
    held, _ = minds(all_cry, size=40, rounds=2, recall=Retrieval(count=5))
    assert len({text for _, past in held.values() for text in past}) > 35


@pytest.mark.parametrize(("recall", "late"), [("last-rounds", []), ("retrieval", ["lost a boat"])])
def test_starting_memories_belong_to_one_agent(recall, late):
    def setup(society):
        society.remember("a0", "lost a boat")

    model = ScriptedModel()
    held, run = minds(lambda society: None, setup=setup, recall=recall)
    assert (held["a0"][1], held["a1"][1], len(run.table("events"))) == (["lost a boat"], [], 0)
    assert minds(lambda society: None, rounds=3, setup=setup, recall=recall)[0]["a0"][1] == late
    minds(lambda society: None, setup=setup, recall=recall, model=model)
    assert sum(history("frame.history.start", "a0", "lost a boat") in prompt for prompt in model.prompts) == 1
    with pytest.raises(InputError, match="call it in setup"):
        minds(setup)


def test_a_recall_of_the_users_own():
    class First(Recall):
        broken: bool = False

        def recall(self, mind, question, memories):
            return ["something"] if self.broken else memories[:1]

    assert minds(story, rounds=7, recall=First())[0]["a0"][1] == ["mended the well"]
    with pytest.raises(InputError, match="recall should return a list of the memories"):
        minds(story, recall=First(broken=True))


def test_recall_is_set_from_the_command_line_and_replays_without_code(cli):
    flags = ("--rounds", 4, "--set", "recall=retrieval", "--set", "recall.count=3")
    made = cli("run", "commons", *flags, "--out", "a.careb", "--json").json
    assert made["settings"]["recall"]["count"] == 3
    assert cli("trace", "a.careb", "--agent", "Ada", "--round", 4).out.count("(recalled from") == 3
    assert cli("replay", "a.careb").code == 0
    assert "Did you mean 'retrieval'" in cli("run", "commons", "--set", "recall=retreival").err
