"""No prompt lists people in the scenario's order, which would give away who belongs together."""

import re

import pytest
from pydantic import BaseModel

import careb
from careb import Agent, Ask, Event, Scenario, World
from careb.testing import ScriptedModel
from tests.words import fixed_words

NAMES = ["An", "Bo", "Chen", "Dara", "Eli", "Fay Li"]


class Vote(BaseModel):
    leader: str
    deed: str
    marks: dict[str, bool]


class Hall(World):
    reflects = False

    def observe(self, society, agent):
        return {"wealth": {"total": 6} | dict.fromkeys(NAMES, 1), "queue": tuple(NAMES), "winners": [*NAMES, "An"]}

    def round(self, society):
        options = {"leader": ["nobody", *NAMES], "deed": [f"thank {name}" for name in NAMES], "marks": NAMES}
        sees = {"hall": {"seated": NAMES}, "cards": [{"name": name} for name in NAMES]}
        vote = Vote(leader="An", deed="thank An", marks={})
        yield [Ask(name, "vote", "Who?", Vote, lambda mind: vote, sees=sees, options=options) for name in NAMES]
        for name in NAMES:
            society.emit(Event(name, "vote", "voted"))
            society.emit(Event(None, "notice", f"A fine fell on {name}."))
        for name in NAMES:
            yield [Ask(name, "toast", "Who?", Vote, lambda mind: vote, options=options)]
            society.emit(Event(name, "toast", "drank"))


def listed(pattern, prompt):
    """The names in the lines that match, in order."""
    lines = [line for line in prompt.splitlines() if re.search(pattern, line)]
    return re.findall("|".join(rf"\b{name}\b" for name in NAMES), "\n".join(lines))


def asked(seed=1, **settings):
    """The prompts of the second vote, by agent."""
    agents = [Agent(name, group="Wu") for name in NAMES]
    hall = Scenario("hall", world=Hall(), agents=agents, rounds=2).set(**settings)
    model = ScriptedModel()
    careb.run(hall, model=model, seed=seed, concurrency=1)
    return dict(zip(NAMES, model.prompts[12:18], strict=True))


LISTS = ['"leader"', '"deed"', '"marks"', "^wealth", "seated", "- name", "voted", "A fine"]


def test_each_agent_has_one_order_for_every_list_and_table_of_people():
    orders = set()
    for name, prompt in asked().items():
        [order] = {tuple(listed(pattern, prompt)) for pattern in LISTS}
        assert sorted(order) == NAMES
        assert listed("Wu", prompt) == [name, *(other for other in order if other != name)]
        assert 'one of "nobody"' in prompt and "wealth: total 6" in prompt
        orders.add(order)
    assert len(orders) == len(NAMES)


def test_an_order_that_means_something_is_kept():
    for prompt in asked().values():
        assert listed("^queue", prompt) == listed("drank", prompt) == NAMES
        assert listed("^winners", prompt) == [*NAMES, "An"]


def test_arms_share_the_order_and_seeds_do_not():
    def order(**settings):
        return listed('"leader"', asked(**settings)["An"])

    assert order() == order(memory=0, history="table") != order(seed=2)
    assert all(listed(pattern, asked(people_order="given")["Bo"]) == NAMES for pattern in LISTS[::3])


def test_ties_notes_and_the_keys_of_a_modules_answer_follow_that_order():
    agents = [Agent(name, group="Wu") for name in NAMES[:5]]
    village = careb.load_scenario("hamlet", rounds=1, sub_rounds=0, edge_slope=1, kin_floor=5).replace(agents=agents)
    run = careb.run(village, model=ScriptedModel())
    for name in NAMES[:5]:
        system, user = (text for _, text in run.trace(name)[-2].calls[0].prompt)
        kin = listed("Wu", system)[1:]
        ties = user.split(fixed_words("frame.ties"))[1].splitlines()[1]
        assert listed("", ties) == listed(": labour", user) == listed('"levels"', user) == kin


@pytest.mark.parametrize("place", ["answer", "history"])
def test_a_model_that_takes_the_first_name_favours_no_family(place):
    """Everyone sits together, and a third of them are of the first family."""

    def first_listed(prompt, answer):
        if "suggestions" not in answer:
            return {"to": None, "sentences": []} if "sentences" in answer else None
        choices = re.findall(r'"(\w+)"', re.search(r'"to": (.*)', prompt).group(1))
        heard = [line.split()[0] for line in prompt.splitlines() if fixed_words("world.event.plan") in line]
        names = choices if place == "answer" else [name for name in heard if name in choices]
        return answer | {"suggestions": [{"to": name, "plan": answer["plan"]} for name in names[:1]]}

    class Together(careb.worlds.Village):
        def gather(self, society):
            return [society.names]

    village = careb.load_scenario("village", rounds=2, modules=[]).replace(world=Together())
    events = careb.run(village, model=ScriptedModel(first_listed)).table("events")
    targets = events.query("kind == 'proposal' and actor != target")["target"]
    first_family = [agent.name for agent in village.agents[:6]]
    assert 0.15 < targets.isin(first_family).mean() < 0.55  # In the scenario's order it is 1.
