"""A sweep and a late shock on the recorded model, with an answer as a metric."""

from recorded import model

from careb import Question, Study, arms, load_scenario

game = load_scenario("naming-game", size=4, committed=0, rounds=2).replace(model=model())
study = Study(
    game,
    arms=arms.sweep(game, temperature=[0, 1]) | {"heard": game.at(2, protocol="spoken")},
    metrics={"trust": Question("How far do you trust the others?", scale=(1, 5)).mean(agents="P1")},
    seeds=2,
)
