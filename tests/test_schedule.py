"""Changes that a scenario schedules, and runs that are given more rounds."""

from pathlib import Path

import pytest
from pydantic import BaseModel

import careb
from careb import Agent, Ask, InputError, Paused, Scenario, World
from careb.testing import ScriptedModel


class Bid(BaseModel):
    high: bool


class Market(World):
    price: float = 1
    tells_length: str = ""

    def instructions(self, society):
        return f"There are {society.rounds} rounds." * (self.tells_length == "in a prompt")

    def observe(self, society, agent):
        return {"price": self.price} | ({"rounds": society.rounds} if self.tells_length == "as a fact" else {})

    def round(self, society):
        last = self.tells_length == "to a rule" and society.round == society.rounds
        [bid] = yield [Ask("An", "bid", "Bid high?", Bid, lambda mind: Bid(high=last))]
        society.record(price=self.price, high=bid.high)


def market(rounds=6, **settings):
    return Scenario("market", world=Market(**settings), agents=[Agent("An")], rounds=rounds, modules=[])


def prices(result):
    return result.table("rounds")["price"].tolist()


def test_settings_hold_for_their_rounds_and_the_change_that_began_last_wins():
    assert prices(careb.run(market().at(2, until=3, price=5))) == [1, 5, 5, 1, 1, 1]
    nested = market().at(3, until=4, price=9).at(2, {"world.price": "5"}, until=5)
    assert prices(careb.run(nested)) == [1, 5, 9, 9, 5, 1]
    assert prices(careb.run(market().at(2, price=5).at(5, until=99, price=7))) == [1, 5, 5, 5, 7, 7]


def test_an_announcement_is_told_once_as_its_round_begins():
    model = ScriptedModel()
    result = careb.run(market().at(3, until=4, announce="Prices soar!", price=5), model=model)
    assert ["Prices soar!" in prompt for prompt in model.prompts] == [False, False, True, True, True, False]
    assert result.table("events")["round"].tolist() == [3]
    assert 'From round 3 to 4, price is 5, and everyone is told "Prices soar!"' in result.methods().replace("\\", "")


def test_a_module_can_be_off_for_a_while(hamlet):
    steps = careb.run(hamlet.at(2, until=2, without="EC")).table("steps")
    assert steps[steps["step"] == "empathy"].groupby("round")["mode"].first().tolist() == ["rules", "off", "rules"]


def test_a_scheduled_run_replays_and_forks_from_its_file(hamlet, cli):
    result = careb.run(hamlet.at(2, announce="A drought.", productivity=0), out="r.careb")
    assert cli("replay", "r.careb").code == 0 and "From round 2 on, productivity is 0" in cli("show", "r.careb").out
    assert careb.Run("r.careb").fork(3).digest == result.digest
    assert careb.Run("r.careb").fork(3, set={"productivity": 2}).table("rounds")["output_A"].iloc[-1] > 0
    with pytest.raises(InputError, match="holds a different run"):
        careb.run(hamlet.at(3, productivity=0), out="r.careb")


def test_a_forks_setting_holds_from_its_round_on_whatever_was_scheduled():
    scenario = market().at(2, announce="Prices soar!", price=5, memory=0).at(5, price=9)
    parent = careb.run(scenario)
    fork = parent.fork(4, set={"world.price": 1}, out="f.careb")
    assert prices(fork) == [1, 5, 5, 1, 1, 1] and careb.Run("f.careb").replay(scenario) == fork.digest
    assert fork.table("events")["round"].tolist() == [2]
    assert prices(fork.fork(3, set={"price": 2})) == [1, 5, 2, 2, 2, 2]
    assert prices(parent.fork(4, set={"memory": 3})) == prices(parent) == [1, 5, 5, 5, 9, 9]
    shorter = market().at(2, until=3, announce="Prices soar!", price=5, memory=0)
    assert prices(parent.fork(4, scenario=shorter)) == [1, 5, 5, 1, 1, 1]
    with pytest.raises(InputError, match="every round from 4 on"):
        parent.fork(4, scenario=scenario.set(price=2))
    with pytest.raises(InputError, match="round 1 would be over before the fork begins"):
        parent.fork(4, scenario=scenario.at(1, until=1, price=3))


class Barn(World):
    store: int = 3
    colour: str = "red"
    size: int = 1

    def setup(self, society):
        self.grain = self.store

    def round(self, society):
        yield [Ask("An", "bid", "Bid high?", Bid, lambda mind: Bid(high=True))]
        society.record(grain=self.grain, room=[*self.settings().values()][-1])


def test_a_changed_setting_that_nothing_then_reads_is_refused_before_any_call(hamlet):
    barn, model = market(3).replace(world=Barn()), ScriptedModel()
    with pytest.raises(InputError, match="never reads it once the run has started"):
        careb.run(barn.at(2, store=9), model=model)
    with pytest.raises(InputError, match=r"Changing store .* once the run has started"):
        careb.run(barn).fork(2, set={"store": 9}, model=model)
    with pytest.raises(InputError, match="In the arm 'blue': Changing colour"):
        careb.Study(barn, arms={"full": {"store": 9}, "blue": {"colour": "blue"}}).run("s", model=model)
    with pytest.raises(InputError, match="off in every arm"):
        careb.Study(hamlet.without("ethics"), arms={"mild": {"ethics.tolerance": 0.5}}).run("s", model=model)
    assert not model.prompts
    assert careb.run(barn.at(2, size=4)).table("rounds")["room"].tolist() == [1, 4, 4]


def test_a_setting_is_refused_only_if_the_schedule_leaves_it_no_round():
    assert prices(careb.run(market(3).at(1, until=1, price=5).at(3, price=9).set(price=2))) == [5, 2, 9]
    with pytest.raises(InputError, match="price would have no effect"):
        market(3).at(1, until=2, price=5).at(3, price=9).set({"world.price": 2})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda s: s.at(4, productivity=1), "round 4 would never happen, since the scenario ends with round 3"),
        (lambda s: s.at(3, productivity=1).set(rounds=2), "would never happen"),
        (lambda s: s.at(0, productivity=1), "start is 0"),
        (lambda s: s.at(3, until=2, productivity=1), "cannot last until round 2"),
        (lambda s: s.at(2), "changes nothing"),
        (lambda s: s.at(2, skills=3), "cannot set skills, which is fixed"),
        (lambda s: s.at(2, kinship=False), "cannot set kinship, which is fixed"),
        (lambda s: s.at(2, model="random"), "Fork the run"),
        (lambda s: s.at(2, productivty=1), "Did you mean 'productivity'"),
        (lambda s: s.at(2, productivity=-1), "productivity is -1"),
        (lambda s: s.at(2, without="emphathy"), "Did you mean 'empathy'"),
        (lambda s: s.at(2, productivity=1).at(2, {"world.productivity": 2}), "Two changes set"),
    ],
)
def test_a_change_that_cannot_take_effect_is_refused_at_once(hamlet, make, message):
    with pytest.raises(InputError, match=message):
        make(hamlet)


@pytest.mark.parametrize("files", [(None, None), ("r.careb", None), ("r.careb", "longer.careb")])
def test_an_extended_run_equals_one_made_at_that_length_and_repeats_no_call(hamlet, files):
    straight, model = careb.run(hamlet, model=ScriptedModel()), ScriptedModel()
    longer = careb.run(hamlet.set(rounds=2), model=model, out=files[0]).extend(3, out=files[1])
    assert (longer.status, longer.digest, longer.replay()) == ("complete", straight.digest, straight.digest)
    assert longer.metrics().equals(straight.metrics()) and longer.table("steps").equals(straight.table("steps"))
    assert len(model.prompts) == straight.summary().calls.total
    assert files[0] is None or careb.Run(files[0]).rounds == (2 if files[1] else 3)


def test_the_command_extends_and_a_paused_extension_goes_on(cli):
    cli("run", "hamlet", "--rounds", 2, "--out", "r.careb")
    longer = cli("run", "hamlet", "--rounds", 4, "--out", "r.careb", "--json").json
    assert longer["digest"] == cli("run", "hamlet", "--rounds", 4, "--json").json["digest"]
    assert "rounds is 4, not 3" in cli("run", "hamlet", "--rounds", 3, "--out", "r.careb").err

    model = ScriptedModel()
    short = careb.run(market(2), model=model, out="m.careb")
    with pytest.raises(Paused):
        short.extend(6, max_calls=2)
    assert careb.Run("m.careb").status == "paused"
    assert short.extend(6).rounds == len(model.prompts) == 6


def test_a_fork_extends_and_a_longer_scenario_may_schedule_later_changes():
    fork = careb.run(market(3)).fork(2, set={"price": 4}, out="f.careb")
    assert prices(fork.extend(5)) == [1, 4, 4, 4, 4] and careb.Run("f.careb").summary().forked_at == 2
    careb.run(market(3), out="r.careb")
    assert prices(careb.run(market(5).at(5, price=2), out="r.careb")) == [1, 1, 1, 1, 2]


@pytest.mark.parametrize(("how", "model"), [("in a prompt", ScriptedModel()), ("to a rule", None), ("as a fact", None)])
def test_extending_is_refused_where_the_length_was_known(how, model):
    result = careb.run(market(2, tells_length=how), model=model, out="r.careb")
    before = Path("r.careb").read_bytes()
    with pytest.raises(InputError, match="its length was in a prompt or a rule"):
        result.extend(4)
    assert Path("r.careb").read_bytes() == before


def test_a_run_cannot_be_shortened():
    with pytest.raises(InputError, match="has 6 rounds already"):
        careb.run(market()).extend(2)


def test_a_scheduled_shock_to_opinions_is_measured_like_one_in_the_settings():
    plain, shock = careb.load_scenario("influence", size=12, rounds=3), {"shock_round": 2, "biased": 2}
    scheduled, fixed = careb.run(plain.at(2, **shock)), careb.run(plain.set(**shock))
    assert scheduled.metric("shift") == fixed.metric("shift") > 0


def test_a_run_of_a_chat_model_is_extended_from_its_file_with_that_model_and_no_other(hamlet):
    careb.run(hamlet.set(rounds=1), model=ScriptedModel(), out="r.careb")
    with pytest.raises(InputError, match="did not make this run"):
        careb.Run("r.careb").extend(2, model=ScriptedModel(name="other"))
    longer = careb.Run("r.careb").extend(2, model=(model := ScriptedModel()))
    assert len(model.prompts) == len(longer.table("calls").query("round == 2")) > 0
