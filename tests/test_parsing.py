import json
import random
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from pydantic import BaseModel, Field

import careb
from careb.core.schema import schema_of
from careb.llm.parsing import MAX_CHARACTERS, Unreadable, parse_reply
from careb.llm.schemas import portable
from tests.words import refused, words


class Choice(BaseModel):
    action: Literal["cooperate", "defect"]
    trust: int = Field(ge=1, le=5)


class Rich(Choice):
    reason: str
    to: Literal["An", "an", "李"] | None
    share: float = Field(ge=-1, le=1)
    sure: bool
    tag: int | str
    earlier: Annotated[list[Choice], Field(max_length=2)]


SCHEMAS = {answer: schema_of(answer, {}) for answer in (Choice, Rich)}
GOOD, OTHER = '{"action": "cooperate", "trust": 4}', '{"action": "defect", "trust": 1}'
CASES = [json.loads(line) for line in (Path(__file__).parent / "data/model-replies.jsonl").read_bytes().splitlines()]


def read(text, finish, answer):
    parsed = parse_reply(text, finish, answer, SCHEMAS[answer])
    return parsed.answer.model_dump(), parsed.repaired


class OneQuestion(careb.World):
    reflects = False

    def round(self, society):
        yield [careb.Ask("An", "choose", "Well?", Choice, lambda mind: json.loads(OTHER))]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_recorded_replies_through_a_run(case):
    message = AIMessage(case["content"], response_metadata={"finish_reason": case["finish_reason"]})
    model = FakeMessagesListChatModel(responses=[message])
    scenario = careb.Scenario("one", world=OneQuestion(), agents=[careb.Agent("An")], rounds=1, model=model)
    if case["expect"] is None:
        with pytest.raises(careb.Paused, match="An's choose in round 1") as paused:
            careb.run(scenario, attempts=2, progress=False)
        assert list(paused.value.partial.table("calls").status) == ["invalid", "invalid"]
    else:
        run = careb.run(scenario, progress=False)
        assert list(run.table("steps").output) == [case["expect"]]
        assert list(run.table("calls").status) == ["ok" if case["case"] in ("clean", "content blocks") else "repaired"]


@pytest.mark.parametrize(
    "text",
    [
        '{action: "cooperate", trust: 4}',
        '{"action": "ＣＯＯＰＥＲＡＴＥ", "trust": " +4.0 "}',
        '{"action": "cooperate", "action": "cooperate", "trust": 4,}',
        '{"note": 1, "note": 2, "action": "cooperate", "trust": 4}',
        '{"note": "two\nlines", "action": "cooperate", "trust": 4e0}',
        '{"note": "it\\\'s", "action": "cooperate", "trust": 4}',
        f"{GOOD}\nOnce more: {GOOD}",
        f"[{GOOD}]",
        f"I'd use the set {{1, 2}}, so: {GOOD} That's it.",
        f'Schema: {{"type": "object"}}\n{GOOD}',
        f"<THINKING>{OTHER}</THINKING><reasoning>{OTHER}</reasoning>{GOOD}",
        f'<think>{{"action": "def... no, it\'s</think>{GOOD}',
        f'Perhaps {{"action": "def... no.\n</think>\n{GOOD}',
    ],
)
def test_other_forms_are_repaired(text):
    assert read(text, "stop", Choice) == (json.loads(GOOD), True)


@pytest.mark.parametrize(
    ("text", "finish", "reason"),
    [
        (GOOD, "length", "cut_off"),
        (GOOD, "MAX_TOKENS", "cut_off"),
        (GOOD, "content_filter", "refusal"),
        (f"<think>{GOOD}", "stop", "thinking"),
        (f"<think>{GOOD}</think>", "stop", "no_object"),
        (f'{GOOD} or rather {{"action": "def', "stop", "not_closed"),
        (f"[{GOOD}, {OTHER}]", "stop", "several"),
        *[
            (GOOD.replace("4", again), "stop", "several")
            for again in ('4, "trust": 1', '4, "trust": 1,', '4, "Trust": 1', '1, "trust": true')
        ],
        ('{"action": "defect", "Trust": 4, "TRUST": 1}', "stop", "several"),
        ('{"action": "coop", "trust": 4}', "stop", "choice"),
        ('{"action": "coop" "erate", "trust": 4}', "stop", "not_json"),
        ('{"action": ["cooperate"], "trust": 4}', "stop", "choice"),
        *[(GOOD.replace("4", trust), "stop", "number") for trust in ("NaN", "1e999", '"3-4"', "null")],
        *[(GOOD.replace("4", trust), "stop", "not_json") for trust in ("2+2", "0x4", "4 or 5")],
        (GOOD.replace("4", "0"), "stop", "low 1"),
    ],
)
def test_doubtful_replies_are_refused_with_the_reason(text, finish, reason):
    with refused(reason):
        read(text, finish, Choice)


TRAPS = ['"', "'", "\\", "/", "{", "}", "[", "]", ",}", "\n", "```", "<think>", "</think>", "True", "a:", "😀", "4"]
texts = st.lists(st.sampled_from([*TRAPS, OTHER, OTHER.replace('"', "'")]) | st.text(max_size=3), max_size=6).map(
    "".join
)
choices = {"action": st.sampled_from(["cooperate", "defect"]), "trust": st.integers(1, 5)}
answers = st.fixed_dictionaries(
    choices
    | {
        "reason": texts,
        "to": st.sampled_from(["An", "an", "李", None]),
        "share": st.floats(-1, 1),
        "sure": st.booleans(),
        "tag": st.integers() | texts,
        "earlier": st.lists(st.fixed_dictionaries(choices), max_size=2),
    }
)
SPELLINGS = [
    json.dumps,
    repr,
    lambda answer: json.dumps(answer, indent=2, ensure_ascii=False),
    lambda answer: json.dumps(answer).replace("/", "\\/")[:-1] + ",\n}",
    lambda answer: json.dumps({key.upper(): value for key, value in answer.items()}),
]
WRAPPINGS = [
    ("", ""),
    ("\ufeff", "\r\n"),
    ("```json\n", "\n```"),
    ("Here's my answer: ", " I hope that's fine!"),
    (f"<think>{OTHER}</think>", ""),
    (f"Maybe {OTHER}\n</think>\n```\n", "```"),
]


@given(answers)
def test_any_valid_answer_survives_any_wrapping(answer):
    assert read(json.dumps(answer), "stop", Rich) == (answer, False)
    for spell in SPELLINGS:
        for before, after in WRAPPINGS:
            assert read(before + spell(answer) + after, "stop", Rich)[0] == answer


@given(texts, st.sampled_from([json.dumps, repr]))
def test_every_proper_prefix_is_refused(note, spell):
    # The server may not say that it cut the reply, and the cut may fall after a quoted answer.
    for planted in (note, f"</think>{json.loads(OTHER)} and", f"</think>{OTHER} and"):
        text = spell({"note": planted, "inner": json.loads(OTHER), **json.loads(GOOD)})
        for end in range(len(text)):
            with pytest.raises(Unreadable):
                read(text[:end], "stop", Choice)


def test_any_text_gives_a_fitting_answer_or_unreadable():
    rng, outcomes = random.Random(1), []
    pieces = [*TRAPS, GOOD, "\ud800", "\0", "\\ud83d", "\\x", "\\U99999999", "9" * 5000, "-", "null", "1e999", ""]
    whole = GOOD[:-1] + f', "reason": "a", "to": null, "share": 0.5, "sure": true, "tag": 1, "earlier": [{OTHER}]}}'
    for _ in range(5000):
        text = whole
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randrange(3) :]
        try:
            answer, _ = read(text, "stop", Rich)
        except Unreadable:
            outcomes.append(False)
        else:
            assert Rich.model_validate_json(json.dumps(answer), strict=True).model_dump() == answer
            outcomes.append(True)
    assert 50 < sum(outcomes) < 4950


@pytest.mark.parametrize(
    "unit",
    [
        "{",
        "[",
        '{"a":',
        '{"',
        "{ ",
        "{a",
        '\\"',
        " ",
        "\n",
        ", ",
        "a",
        "<think>",
        "</think>",
        "{a:1}",
        '{a: \\"</think>',
    ],
)
@pytest.mark.parametrize(("head", "tail"), [("x", ""), ("{a:", "}")])
def test_floods_at_the_size_limit_are_refused(unit, head, tail):
    # Work that grew with the square of the length would never finish here.
    with pytest.raises(Unreadable) as error:
        read(head + unit * ((MAX_CHARACTERS - 4) // len(unit)) + tail, "stop", Choice)
    assert error.value.phrase.key != "frame.problem.too_long"


def test_the_size_limit():
    assert read(GOOD.ljust(MAX_CHARACTERS), "stop", Choice) == (json.loads(GOOD), False)
    with refused("too_long 500,000"):
        read(GOOD.ljust(MAX_CHARACTERS + 1), "stop", Choice)


class Scores(BaseModel):
    warmth: int = Field(ge=1, le=5)
    skill: int = Field(ge=1, le=5)
    rank: int = Field(ge=1, le=5)


class Mixed(Scores):
    age: int = Field(ge=0, le=99)


class Survey(BaseModel):
    of_others: dict[str, Scores]
    own: Scores
    mixed: list[Mixed]


SURVEY = schema_of(Survey, {"of_others": ["An", "Bo"]})
SCORES = {"warmth": 1, "skill": 2, "rank": 3}


def survey(**given):
    reply = {"of_others": {"An": [1, 2, 3], "Bo": SCORES}, "own": SCORES, "mixed": []} | given
    return parse_reply(json.dumps(reply), "stop", Survey, SURVEY)


def test_scales_that_recur_are_asked_for_as_a_row_and_read_in_either_form():
    answer, repaired = survey()
    assert (answer.of_others, repaired) == ({"An": Scores(**SCORES), "Bo": Scores(**SCORES)}, False)
    sent = portable(SURVEY)["properties"]
    row = {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 5}, "minItems": 3, "maxItems": 3}
    assert sent["of_others"]["properties"]["An"] == row
    assert (sent["own"]["type"], sent["mixed"]["items"]["type"]) == ("object", "object")


@pytest.mark.parametrize(("row", "reason"), [([1, 2], "low"), ([1, 2, 3, 4], "high"), ([1, 6, 3], "high skill")])
def test_a_row_is_never_filled_in_or_shortened(row, reason):
    with refused(f"{reason} Bo"):
        survey(of_others={"An": [1, 2, 3], "Bo": row})


def test_a_list_is_not_read_where_no_order_was_told():
    with refused("type own"):
        survey(own=[1, 2, 3])


def test_a_problem_names_its_place():
    with pytest.raises(Unreadable) as error:
        survey(mixed=[SCORES | {"age": 30}, SCORES | {"age": 100}])
    place = words("frame.part.field", key="age", part=words("frame.part.item", number=2, part='"mixed"'))
    assert str(error.value) == words("frame.problem.high", part=place, value=100, high=99)
