"""A study on rules, crowded enough for attention to matter."""

from careb import Study, load_scenario

hamlet = load_scenario("hamlet", rounds=3, max_events=8)
study = Study(hamlet, arms={"no empathy": hamlet.without("empathy")}, metrics=["utility"], propositions=True, seeds=2)
