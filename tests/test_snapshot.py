"""The one test that pins the words of prompts. After a deliberate change: python -m tests.test_snapshot"""

from pathlib import Path

import careb
from careb.testing import ScriptedModel

SNAPSHOT = Path(__file__).parent / "data" / "prompts.txt"
WORLDS = {
    "hamlet": {"edge_slope": 1, "sub_rounds": 1, "max_events": 14},
    "dilemma": {"statistics": True},
    "influence": {"size": 4, "degree": 2},
    "echo-chamber": {"size": 10, "degree": 4, "activation": 1},
    "peer-feed": {},
}
PRESENTATIONS = [
    {"persona": "bullets", "instructions": "first", "option_order": "reversed"},
    {"persona": "table", "history": "table", "instructions": "last", "option_order": "shuffled"},
    *({"wording": name} for name in ("formal", "paraphrase-1", "paraphrase-2", "chinese")),
]


def prompts(title, scenario, only=None, reply="", attempts=1):
    """The first agent's last prompt for each step. Rules stand in for each reply, so no answer depends on a word."""
    model, first = ScriptedModel(lambda prompt, answer: reply), scenario.agents[0]
    others = [agent.replace(model="rules") for agent in scenario.agents[1:]]
    scenario = scenario.replace(agents=[first, *others], rounds=2, judge=model)
    run = careb.run(scenario, model=model, attempts=attempts, fallback="rules", progress=False)
    last = {step.step: step.calls[attempts - 1].prompt for step in run.trace(first.name) if step.calls}
    system = None
    for step in [only] if only else last:
        yield f"======== {title}: {step}"
        for role, text in last[step]:
            yield f"-------- {role}\n{'(as above)' if text == system else text}"
        system = last[step][0][1]
        yield ""


def templates(title, scenario, prefix):
    yield f"======== {title}: templates"
    yield from (f"{key} = {text}" for key, text in scenario.wording().items() if key.startswith(prefix))
    yield ""


def snapshot():
    worlds = {name: careb.load_scenario(name, **settings) for name, settings in WORLDS.items()}
    for name, scenario in worlds.items():
        yield from prompts(name, scenario)

    hamlet = worlds["hamlet"]
    placebo = careb.arms.placebo(hamlet, "ethics")["placebo ethics"]
    yield from prompts("placebo", placebo, "ethics")
    yield from prompts("second attempt", worlds["dilemma"].set(statistics=False), reply='{"action": 1}', attempts=2)

    an = hamlet.agents[0].replace(persona={"age": 34, "trade": "weaving"})
    small = hamlet.set(agents=[an, *hamlet.agents[1:]], max_events=3, modules=["identity"])
    for settings in PRESENTATIONS:
        title = ", ".join(f"{key} {value}" for key, value in settings.items())
        yield from prompts(title, small.set(**settings), "proposal")

    # Not every template appears in a prompt above.
    yield from templates("frame", hamlet, "frame.")
    yield from templates("modules", hamlet, tuple(f"{module.name}." for module in hamlet.modules))
    yield from templates("placebo", placebo, "placebo.")
    for name, scenario in worlds.items():
        yield from templates(name, scenario, "world.")


def test_the_prompts_are_those_of_the_snapshot():
    assert "\n".join(snapshot()).split("\n") == SNAPSHOT.read_text("utf-8").split("\n"), __doc__


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(snapshot()), "utf-8", newline="\n")
