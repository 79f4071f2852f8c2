"""Each built-in world, small, on the recorded model."""

from recorded import model

from careb import Model, arms, load_scenario


def scenario(kind: str = "hamlet"):
    hamlet = load_scenario("hamlet", rounds=2, sub_rounds=1)
    first, *rest = hamlet.agents
    kinds = {
        "hamlet": lambda: hamlet,
        "crowded": lambda: hamlet.set(rounds=3, max_events=5, judge=model()),
        "scripted": lambda: hamlet.replace(agents=[first.replace(policy=lambda ask, mind: None), *rest]),
        "placebo": lambda: arms.placebo(hamlet.set(rounds=1), "ethics")["placebo ethics"],
        "dilemma": lambda: load_scenario("dilemma", rounds=2, statistics=True, framing="risk", modules="all"),
        "influence": lambda: load_scenario("influence", size=5, degree=2, rounds=2),
        "echo": lambda: load_scenario("echo-chamber", size=10, degree=4, rounds=3, activation=0.7),
        "feed": lambda: load_scenario("peer-feed", rounds=2, feed="distributed-sources"),
    }
    return kinds[kind]().replace(model=Model("recorded", chat=model(), options={"thinking_token_budget": 64}))
