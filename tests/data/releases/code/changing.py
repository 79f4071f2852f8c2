"""Societies that change, small, on the recorded model."""

from recorded import model

from careb import Agent, load_scenario


def scenario(kind: str = "drought"):
    alone = [Agent("Ada")]
    kinds = {
        "drought": lambda: load_scenario("hamlet", rounds=2, sub_rounds=1).at(2, announce="A drought.", productivity=0),
        "govsim": lambda: load_scenario("govsim", rounds=3, universalisation=True, agents=alone).at(2, newcomer=True),
        "naming": lambda: load_scenario("naming-game", size=8, rounds=2),
        "donor": lambda: load_scenario("donor-game", size=2, rounds=2, punishment=True),
    }
    return kinds[kind]().replace(model=model())
