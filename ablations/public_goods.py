"""The public-goods game: what does punishment do, from the start or from half-way, and which modules does it need?"""

from careb import Study, arms, load_scenario

game = load_scenario("public-goods", max_units=10)

study = Study(
    game,
    baseline="punishment",
    arms={
        "no punishment": {"punish_impact": 0},
        "from round 6": game.at(1, until=5, punish_impact=0),
        **arms.leave_one_out(game),
        "no modules": game.without("empathy", "ethics", "identity", "bdi"),
        **arms.controls(game, "random"),
    },
    metrics=["contribution", "efficiency", "punishment"],
    reference=True,  # The published means of 16 cities. A folder of play would name people of your own.
    seeds=range(1, 41),
)
