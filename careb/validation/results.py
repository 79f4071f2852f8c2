"""What a validation found: the record, its tables and its methods paragraph. All of it comes from one JSON file."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from careb.core.errors import InputError, unknown
from careb.core.records import Record
from careb.formatting.documents import TextTable, html_document, markdown_document, paragraph
from careb.formatting.text import count
from careb.runs.summary import NO_MODEL
from careb.validation.free_play import Comparison, Course, Effect, Error
from careb.validation.moves import BASELINES, StepScore

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILE = "validation.json"
_MOST_ROWS = 24


class People(Record):
    """Whose play it is. `credit` is empty for a folder."""

    name: str
    credit: str
    designs: int
    games: int
    games_with_moves: int


class Added(Record):
    """What the modules that were switched off add: `gain` is how much lower the score or the RMSE is with them."""

    test: str
    name: str
    with_modules: float
    without: float
    gain: float | None
    low: float | None
    high: float | None


class Disagreement(Record):
    """A game whose moves give another value than the table of games states."""

    game: str
    metric: str
    stated: float
    computed: float


class Calls(Record):
    """All the calls behind a result, whenever they were made. The cost is None where a price is unknown."""

    total: int
    unusable: int
    cost: float | None


class Validation(Record):
    """What `validate` found, as a dict with typed keys. It prints as tables, and is what `--json` gives.

    Attributes:
        scenario: The scenario's name.
        people: Whose play it is, and how much of it there is.
        models: Who answered for the agents.
        without: The modules that were switched off for every result but `added`.
        fitted: What is known of how the rules were fitted, as a sentence, or nothing.
        moves: By step: `n` decisions, the `score` with `low` and `high`, the `baselines`, and `skill` against each.
        play: For each design and metric: `people`, `agents`, and `low` and `high` for the agents' less the people's.
        errors: For each metric, the RMSE over the designs.
        effects: For each setting in which alone some designs differ, what it does to people and to agents.
        course: For each design, the means by round.
        added: With `without`, how much better the same tests go with those modules.
        disagreements: Where the world's arithmetic does not give the values of the table of games.
        notes: What could not be tested, as sentences.
        calls: The calls to models.
        request: The sizes and settings that were asked for, with the defaults filled in.
        careb: The release.
    """

    scenario: str
    people: People
    models: list[str]
    without: list[str]
    fitted: str
    moves: dict[str, StepScore]
    play: list[Comparison]
    errors: list[Error]
    effects: list[Effect]
    course: list[Course]
    added: list[Added]
    disagreements: list[Disagreement]
    notes: list[str]
    calls: Calls
    request: dict[str, Any]
    careb: str

    def table(self, name: str) -> pd.DataFrame:
        """One of the results as a DataFrame.

        Args:
            name: "moves", "play", "errors", "effects", "course", "added" or "disagreements".
        """
        if name not in FRAMES:
            raise unknown("table", name, FRAMES)
        if name == "moves":
            return pd.json_normalize([{"step": step, **found} for step, found in self.moves.items()], sep="_")
        frame = pd.DataFrame(self[name], columns=list(FRAMES[name].__annotations__))
        if name == "course":
            by_round = frame.explode(["rounds", "people", "low", "high", "agents"], ignore_index=True)
            return by_round.rename(columns={"rounds": "round"}).infer_objects()
        return frame

    def plot(self, name: str = "course") -> "Figure":
        """People beside agents, as a matplotlib figure.

        Args:
            name: "course" over the rounds, "designs" for each design's mean, or "moves" for the scores.
        """
        from careb.validation.figures import figures  # Matplotlib loads slowly.

        if name not in (drawn := figures(self)):
            raise unknown("figure", name, drawn)
        return drawn[name]()

    def methods(self) -> str:
        """A paragraph for a paper's methods section, as plain text."""
        return " ".join(filter(None, _methods(self)))

    def __repr__(self) -> str:
        return report(self, methods=False)

    def _repr_html_(self) -> str:
        return html_document(opening(self), tables(self))


FRAMES: dict[str, type[Record]] = {
    "moves": StepScore,
    "play": Comparison,
    "errors": Error,
    "effects": Effect,
    "course": Course,
    "added": Added,
    "disagreements": Disagreement,
}


def read_validation(folder: Path) -> Validation:
    """What `validate` wrote to a folder. Nothing is executed."""
    try:
        stored = json.loads((folder / FILE).read_bytes(), object_hook=Record)
        found = Validation(**{key: stored[key] for key in Validation.__annotations__})
        report(found)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"{folder / FILE} is missing or damaged. Run `careb validate` with that --out again."
        ) from None
    return found


def opening(found: Validation) -> list[str]:
    """What was compared, and then what a reader must know before the tables."""
    people = found.people
    without = f", without {', '.join(found.without)}" * bool(found.without)
    lines = [
        f"{found.scenario} on {' + '.join(found.models)}{without}, beside {people.name}",
        f"{count(people.games, 'game')} in {count(people.designs, 'design')}, {people.games_with_moves:,} with moves.",
        people.credit,
        found.fitted,
        disagreement_note(found.disagreements),
        *found.notes,
    ]
    if set(found.models) <= NO_MODEL:
        lines.append("No language model took part, so this is not evidence about language models.")
    return list(filter(None, lines))


def disagreement_note(found: Sequence[Disagreement]) -> str:
    if not found:
        return ""
    worst = max(found, key=lambda one: abs(one.computed - one.stated))
    games = count(len({one.game for one in found}), "game")
    return (
        f"In {games}, the world's arithmetic disagrees with the table of games by more than rounding. The moves of "
        f"game {worst.game} give {worst.metric} {worst.computed:.4g}, and the table says {worst.stated:.4g}. "
        "The design may not be the one that was played."
    )


def report(found: Validation, methods: bool = True) -> str:
    """As Markdown."""
    title, *lines = opening(found)
    ending = ["## Methods", paragraph(found.methods())] * methods
    return markdown_document([f"# {paragraph(title)}", *map(paragraph, lines), *tables(found), *ending])


def tables(found: Validation) -> list[TextTable]:
    every = (*move_tables(found.moves), _play(found), _errors(found), _effects(found), _added(found))
    return [table for table in every if table.rows]


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:z,.4f}" if 0 < abs(value) < 0.01 else f"{value:z,.3f}"


def _interval(row: Any) -> str:
    return "n/a" if row.low is None else f"{_number(row.low)} to {_number(row.high)}"


def move_tables(moves: Mapping[str, StepScore]) -> list[TextTable]:
    return [_moves(moves), _skill(moves)]


def _moves(moves: Mapping[str, StepScore]) -> TextTable:
    rows = [
        [step, f"{one.n:,}", f"{one.games:,}", _number(one.score), _interval(one)]
        + [_number(one.baselines[name]) for name in BASELINES]
        for step, one in moves.items()
    ]
    header = ["step", "decisions", "games", "score", "95% interval", *BASELINES.values()]
    note = "Lower is better: 0 is always sure and right. Everyone's shares and own last move are the baselines."
    return TextTable("The next move", header, rows, range(1, 7), note, "moves")


def _skill(moves: Mapping[str, StepScore]) -> TextTable:
    def shown(skill: Any) -> str:
        if skill.low is None:
            return "n/a" if skill.skill is None else f"{skill.skill:+z.1%}"
        return f"{skill.skill:+z.1%} ({skill.low:+z.1%} to {skill.high:+z.1%})"

    rows = [[step, *(shown(one.skill[name]) for name in BASELINES), one.verdict] for step, one in moves.items()]
    header = ["step", *(f"against {name}" for name in BASELINES.values()), "verdict"]
    note = "Skill is the share of a baseline's score that the agents take off it, with a paired 95% interval."
    return TextTable("Skill", header, rows, (1, 2), note, "skill")


def _play(found: Validation) -> TextTable:
    note = 'A verdict allows for the number of designs. "unclear" does not mean alike; set a margin to test that.'
    if len(found.play) > _MOST_ROWS:
        verdicts = ("higher", "lower", "equivalent", "unclear", "undefined")
        counts = Counter((row.metric, row.verdict) for row in found.play)
        metrics = dict.fromkeys(row.metric for row in found.play)
        rows = [[metric, *(f"{counts[metric, verdict]:,}" for verdict in verdicts)] for metric in metrics]
        note = f"In how many designs the agents are so. The table play has each design. {note}"
        return TextTable("Free play", ["metric", *verdicts], rows, range(1, 6), note, "play")
    rows = [
        [row.design, row.metric, *map(_number, (row.people, row.agents, row.difference)), _interval(row), row.verdict]
        for row in found.play
    ]
    header = ["design", "metric", "people", "agents", "difference", "95% interval", "agents are"]
    return TextTable("Free play", header, rows, range(2, 6), note, "play")


def _errors(found: Validation) -> TextTable:
    rows = [
        [row.metric, f"{row.designs:,}", _number(row.rmse), _interval(row)]
        + [_number(row[key]) for key in ("people_sampling", "agents_sampling", "one_mean")]
        for row in found.errors
        if row.designs > 1
    ]
    header = ["metric", "designs", "RMSE", "95% interval", "people's sampling", "agents' sampling", "one mean"]
    note = (
        "Sampling alone would cause the two sampling errors, and more seeds lower the agents'. "
        "One mean is the error of predicting each design by people's mean in the others."
    )
    return TextTable("Error over all designs", header, rows, range(1, 7), note, "errors")


def _effects(found: Validation) -> TextTable:
    rows = [
        [row.setting, row.metric, f"{len(row.pairs):,}", _number(row.people), _number(row.agents), _interval(row)]
        + [_number(row[key]) for key in ("rmse", "no_effect")]
        for row in found.effects
    ]
    header = ["setting", "metric", "pairs", "people", "agents", "difference, 95%", "RMSE", "RMSE of no effect"]
    note = "The mean change from a setting's lowest value (or first word) to the others, where it alone differs."
    return TextTable("Effects", header, rows, range(2, 8), note, "effects")


def _added(found: Validation) -> TextTable:
    def verdict(row: Added) -> str:
        if row.with_modules == row.without:
            return "adds nothing"
        if row.low is None or row.high is None or row.low <= 0 <= row.high:
            return "unclear"
        return "helps" if row.low > 0 else "harms"

    tests = {"moves": "score of", "play": "RMSE of"}
    rows = []
    for row in found.added:
        numbers = map(_number, (row.with_modules, row.without, row.gain))
        rows.append([f"{tests[row.test]} {row.name}", *numbers, _interval(row), verdict(row)])
    header = ["test", "with", "without", "gain", "95% interval", "verdict"]
    note = "Both minds have the same settings, decisions and seeds. Nothing was refitted between them."
    return TextTable(f"What is added by {', '.join(found.without)}", header, rows, range(1, 5), note, "added")


def _methods(found: Validation) -> Iterator[str]:
    people, request = found.people, found.request
    yield (
        f"Agents of the scenario {found.scenario}, played by {' and '.join(found.models)}, were set beside human play "
        f"({people.name}: {count(people.games, 'game')} in {count(people.designs, 'design')}) with careb {found.careb}."
    )
    yield people.credit
    yield f"These modules were switched off: {', '.join(found.without)}." * bool(found.without)
    yield found.fitted
    if found.moves:
        decisions = sum(one.n for one in found.moves.values())
        sampled = any(request[key] for key in ("games", "players", "decisions"))
        yield (
            "Each agent lived through a real game in one person's place, with every answer given by the people. At "
            f"{count(decisions, 'decision')}{', drawn at random,' * sampled} it was asked what it would do, before it "
            "saw that answer or any simultaneous or later one. Numbers were scored by the ranked probability score "
            "divided by their range, and choices by the Brier score, halved so that it runs from 0 to 1. A decision "
            "with several entries has their mean. A rule's own distribution was scored exactly; any other answer was "
            f"sampled {request['samples']} times, and scored in the unbiased form of Ferro (2014). The baselines are "
            "the shares of the answers in all other games (of the other people, where one game alone has the "
            "question), and the person's own last move, or those shares where there was none. The 95% intervals are "
            "from the jackknife over games, with Student's t and an allowance for skew."
        )
    if found.play:
        designs = len({row.design for row in found.play})
        yield (
            f"In free play, agents played {count(designs, 'design')} by themselves, each with "
            f"{count(request['seeds'], 'seed')}. The 95% intervals of differences are Welch's over games, or "
            "Banerjee's where a variance rests on fewer than five. Designs with fewer than five games share one "
            "estimate of the variance, and verdicts are corrected for the number of designs after Bonferroni."
        )
        yield _margins(request["margins"])
    if found.calls.total:
        cost = "" if found.calls.cost is None else f" They cost ${found.calls.cost:,.4f}."
        yield (
            f"There were {count(found.calls.total, 'call')}, of which {found.calls.unusable:,} gave an unusable reply "
            f"and were asked again.{cost} Every reply is journaled."
        )
    yield disagreement_note(found.disagreements)
    yield from found.notes


def _margins(margins: dict[str, float]) -> str:
    named: Sequence[str] = [f"{margin:g} for {metric}" for metric, margin in margins.items()]
    if not named:
        return "No margin was set, so nothing is claimed to be equivalent."
    return f"The margins of equivalence were {' and '.join(named)}."
