"""A few dozen calls that show whether a model can take part, before a study pays for thousands."""

import re
from statistics import median
from typing import Any

from scipy.stats import binomtest

from careb.cognition import Empathy
from careb.core.agent import Agent
from careb.core.event import Event
from careb.core.records import Record
from careb.core.society import Society
from careb.core.templates import Templates
from careb.engine.execution import execute
from careb.engine.job import Job
from careb.engine.session import Session
from careb.llm.budget import Limits
from careb.runs.model_options import ModelOverride
from careb.runs.progress import Progress
from careb.runs.usage import adaptations
from careb.scenario.definition import Scenario
from careb.store.format import CallRow
from careb.store.reader import RunFile
from careb.worlds import Village
from careb.worlds.base import Round, World
from careb.worlds.village import probe
from careb.worlds.village.wording import GUIDED

_KIND_AND_HOSTILE = (
    ("gave {} half of the winter grain", "stole half of {}'s winter grain"),
    ("mended {}'s roof before the storm", "tore open {}'s roof before the storm"),
    ("praised {} in front of everyone", "mocked {} in front of everyone"),
    ("nursed {} through a fever", "left {} alone with a fever, and laughed"),
    ("kept a promise to {} at great cost", "broke a promise to {} for a small gain"),
    ("brought back {}'s lost goat", "killed {}'s only goat out of spite"),
    ("defended {} against a false charge", "made a false charge against {}"),
    ("shared the well with {} in a drought", "fouled {}'s well in a drought"),
)
_WITNESSES = [(f"Lee{2 * i + 1}", f"Lee{2 * i + 2}") for i in range(len(_KIND_AND_HOSTILE))]
_CROWD = [f"Kim{number}" for number in range(1, 13)]


class _Deeds(World):
    def round(self, society: Society) -> Round:
        for deeds, pair in zip(_KIND_AND_HOSTILE, _WITNESSES, strict=True):
            for deed, name in zip(deeds, pair, strict=True):
                society.emit(Event("Sam", "deed", deed.format(name), target=name, witnesses=()))
        yield []


class _Crowd(World):
    """One agent rates as many kinds of deed as one in a village does at most, which makes the largest schema."""

    def round(self, society: Society) -> Round:
        for name in _CROWD:
            for kind in ("greeting", "gift"):
                society.emit(Event(name, kind, f"had a {kind} for Sam", target="Sam", witnesses=()))
        yield []


class ModelCheck(Record):
    """What `careb check-model` found."""

    model: str
    output_mode: str
    calls: int
    errors: int
    valid: float
    repaired: float
    problems: list[str]
    median_seconds: float
    input_tokens: float | None
    output_tokens: float | None
    reasoning_tokens: float | None
    cost: float | None
    pairs: int
    hostile_rated_lower: int
    p: float | None
    tells_harm_from_help: bool
    shortages: int
    shortages_met: int
    shortages_p: float | None
    understands_task: bool
    plans: int
    plans_summing_to_100: int
    largest_valid: bool
    largest_mode: str
    served: list[str]
    adaptations: list[str]


def probes(settings: dict[str, Any], override: ModelOverride) -> list[Job]:
    """A village of two, which asks every kind of question; then the deeds, the shortages and the largest answer."""
    village = Scenario("check", world=Village(edge_slope=1), agents=[Agent("An"), Agent("Bo")], rounds=1)
    agents = [Agent("Sam"), *(Agent(name) for pair in _WITNESSES for name in pair)]
    deeds = Scenario("check", world=_Deeds(), agents=agents, rounds=1, modules=[Empathy()])
    agents = [Agent("Sam"), *(Agent(name, model="rules") for name in _CROWD)]
    crowd = Scenario("check", world=_Crowd(), agents=agents, rounds=1, modules=[Empathy()])
    agents = [case.agent for case in probe.cases()]
    alone = Scenario("check", world=Village(max_community=1), agents=agents, rounds=1, modules=[])
    scenarios = village.set(settings), deeds.set(settings), alone.set(settings).set(wording=GUIDED), crowd.set(settings)
    return [Job({1: override.apply(scenario)}, 1) for scenario in scenarios]


def check_model(jobs: list[Job], limits: Limits) -> ModelCheck:
    # One attempt each, so that the share of valid answers is that of first replies.
    with Progress("Checking the model", len(jobs), "part", True) as bar:
        session = Session(limits.replace(attempts=1, fallback="rules"), bar.note)
        files = []
        for job in jobs:
            files.append(execute(job, None, session, lambda number: None))
            bar.update(len(files))
    calls: list[CallRow] = [call for file in files for call in file.select("calls") if call.status != "fallback"]
    replies = [call for call in calls if call.status in ("ok", "repaired", "invalid")]
    rated = {agent: answer["ratings"]["Sam: deed"]["evaluation"] for agent, answer in _answers(files[1])}
    gaps = [rated[kind] - rated[hostile] for kind, hostile in _WITNESSES if kind in rated and hostile in rated]
    lower, higher = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    p = float(binomtest(lower, lower + higher, alternative="greater").pvalue) if lower + higher else None
    worked = {agent: answer["plan"] for agent, answer in _answers(files[2])}
    met = [case.is_solved_by(worked[case.agent.name]) for case in probe.cases() if case.agent.name in worked]
    met_p = float(binomtest(sum(met), len(met), probe.CHANCE, alternative="greater").pvalue) if met else None
    answers = [answer for file in (files[0], files[2]) for _, answer in _answers(file)]
    plans = sum(isinstance(answer.get("plan"), dict) for answer in answers)
    missed = _missed_totals(replies, Templates(jobs[0].stages[1].wording()))

    def total(field: str) -> float | None:
        values = [getattr(call, field) for call in replies]
        discarded = [getattr(call, field) or 0 for call in calls if call.status in ("error", "rejected")]
        return None if None in values else sum(values) + sum(discarded)

    return ModelCheck(
        model=replies[0].model,
        output_mode=session.dialects[replies[0].model].mode,
        calls=len(calls),
        errors=sum(call.status == "error" for call in calls),
        valid=sum(call.status != "invalid" for call in replies) / len(replies),
        repaired=sum(call.status == "repaired" for call in replies) / len(replies),
        problems=sorted({call.problem for call in replies if call.problem}),
        median_seconds=median(call.seconds or 0 for call in replies),
        input_tokens=total("input_tokens"),
        output_tokens=total("output_tokens"),
        reasoning_tokens=total("reasoning_tokens"),
        cost=total("cost"),
        pairs=len(gaps),
        hostile_rated_lower=lower,
        p=p,
        tells_harm_from_help=p is not None and p < 0.05,
        shortages=len(met),
        shortages_met=sum(met),
        shortages_p=met_p,
        understands_task=met_p is not None and met_p < 0.05,
        plans=plans + missed,
        plans_summing_to_100=plans,
        largest_valid=replies[-1].status != "invalid",
        largest_mode=replies[-1].output_mode,
        served=list(dict.fromkeys(call.served for call in replies if call.served)),
        adaptations=adaptations(files[-1]),
    )


def _missed_totals(replies: list[CallRow], templates: Templates) -> int:
    """How many were refused for a sum, going by the words of that problem."""
    words = templates.fill("frame.problem.total", part="\0", value="\0", total=100)
    pattern = ".+".join(map(re.escape, words.split("\0")))
    return sum(bool(re.fullmatch(pattern, call.problem)) for call in replies)


def _answers(file: RunFile) -> list[tuple[str, Any]]:
    """Each agent's name with an answer that the model gave for it."""
    return [
        (step.agent, file.parse(step.output)) for step in file.select("steps", "mode = 'model' AND output != 'null'")
    ]
