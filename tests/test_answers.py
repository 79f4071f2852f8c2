"""Answer types that users write, and the replies that models give to them."""

import enum
import json
import os
import random
import re
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

import jsonschema
import numpy as np
import pytest
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, HttpUrl, RootModel, create_model, field_validator

import careb
from careb import Agent, Ask, InputError, Paused, Scenario
from careb.core.sampling import sample
from careb.core.schema import schema_of
from careb.llm.parsing import Unreadable, parse_reply
from careb.llm.prompt import form_of
from careb.llm.schemas import portable
from careb.llm.wordings import DEFAULT
from careb.testing import ScriptedModel
from tests.providers.conftest import provider, server  # noqa: F401
from tests.providers.server import Say
from tests.words import refused, words


class Post(BaseModel):
    text: str


class Reply(BaseModel):
    text: str
    to: int


class Give(BaseModel):
    kind: Literal["give"]
    coins: int


class Rest(BaseModel):
    kind: Literal["rest"]


class Maybe(BaseModel):
    act: str
    to: str | None = None


class Mood(enum.Enum):
    CALM = "calm"
    ANGRY = "angry"


class Letter(BaseModel):
    sender: str = Field(alias="from")


class Tree(BaseModel):
    branches: list["Tree"]


class Stone:
    pass


Tagged = Annotated[Give | Rest, Field(discriminator="kind")]
Code = Annotated[str, Field(pattern=r"^[A-Z]{2}-\d+$")]
Sentence = Annotated[str, Field(max_length=30)]


def one(kind, **config):
    return create_model("Answer", v=(kind, ...), __config__=ConfigDict(arbitrary_types_allowed=True, **config))


def quiz(*answers, rule=None, options=None, policy=None, **settings):
    class Quiz(careb.World):
        reflects = False

        def round(self, society):
            for answer in answers:
                yield [Ask("An", "quiz", "Well?", answer, lambda mind: rule, options=options or {})]

    return Scenario("quiz", world=Quiz(), agents=[Agent("An", policy=policy)], **{"rounds": 1} | settings)


def output(scenario, model=None):
    return careb.run(scenario, model=model, progress=False).trace("An")[0].output


def saying(reply):
    return ScriptedModel(lambda prompt, answer: reply)


def understood(answer, reply, **options):
    return parse_reply(json.dumps(reply), "stop", answer, schema_of(answer, options)).answer


@pytest.mark.parametrize(
    ("kind", "said", "meant"),
    [
        (Post | Reply, {"text": "hi", "to": "3"}, Reply(text="hi", to=3)),
        (Reply | Post, {"text": "hi"}, Post(text="hi")),
        (Tagged, {"kind": "rest"}, Rest(kind="rest")),
        (Tagged, {"kind": "Rest.", "coins": 0}, Rest(kind="rest")),
        (Sentence | list[int] | str, "word " * 9, "word " * 9),
        (tuple[int, int], [1, "2"], (1, 2)),
        (tuple[str, int], ["a", 2], ("a", 2)),
        (tuple[str, int], {"2": 2, "1": "a"}, ("a", 2)),
        (Annotated[set[str], Field(max_length=2)], ["b", "a", "b"], {"a", "b"}),
        (date, "2026-03-01", date(2026, 3, 1)),
        (time, "14:30", time(14, 30)),
        (timedelta, "PT90M", timedelta(minutes=90)),
        (Mood, "**Calm**", Mood.CALM),
        (Maybe, {"act": "rest"}, Maybe(act="rest")),
        (Letter, {"sender": "Bo"}, Letter(**{"from": "Bo"})),
        *[
            (Literal["Share", "Keep"], said, "Share")
            for said in ("Share.", "**Share**", "(a) Share", "1. *share*!", '"Share."', "- Share", "[Share]")
        ],
        (Literal["Share", "Share."], "**Share.**", "Share."),
        *[(Literal["Share", "Keep"], said, "Keep") for said in ("(B) Keep", "b) Keep", "2. Keep", "[2] Keep")],
        (Literal[-1, 1], "**-1**", -1),
    ],
)
def test_a_reply_is_read_as_it_was_meant(kind, said, meant):
    assert understood(one(kind), {"v": said}).v == meant


@pytest.mark.parametrize(
    ("kind", "said", "reason"),
    [
        (Post | Reply, {"text": "hi", "to": "nobody"}, "number"),
        (Reply | create_model("Gift", text=str, coins=int), {"text": "hi", "to": 1, "coins": 2}, "mixed"),
        (Tagged, {"kind": "steal"}, "choice give rest"),
        (Tagged, {"kind": "give"}, "key coins"),
        (tuple[str, int], ["a"], "low 2"),
        (Annotated[set[int], Field(min_length=2)], [1, 1], "low 2"),
        (date, "2026-02-30", "form"),
        (datetime, "2026", "form"),
        (Annotated[date, Field(gt=date(2026, 1, 1))], "2026-01-01", "untimely"),
        (Code, "ab-1", "pattern [A-Z]"),
        (Annotated[int, Field(multiple_of=5)], 7, "multiple 5"),
        (Annotated[str, Field(max_length=3)], "ABCD", "high 3"),
        (Maybe, {"act": "give", "too": "Bo"}, 'key "to"'),
        (create_model("Lazy", act=(str, "rest")), {}, "key act"),
        *[
            (Literal["Share", "Keep", "A"], said, "choice")
            for said in ("not Share", "Share or Keep", "Share?", "~~Share~~", "(Keep) Share", "(a) Share", "Sha")
        ],
        *[(Literal[1, 5], said, "choice") for said in ("1.5", "1. 5", "2. 5", "3. 5", "- 5", ".5")],
        *[(Literal["Smith", "Li"], said, "choice") for said in ("J. Smith", "B. Li", "A. Smith")],
        *[(Literal["Share", "Keep"], said, "choice") for said in ("(b) Share", "2. Share", "[x] Keep")],
    ],
)
def test_a_doubtful_reply_is_not_guessed_at(kind, said, reason):
    with refused(reason):
        understood(one(kind), {"v": said})


@pytest.mark.parametrize(
    ("kind", "options", "inside", "outside"),
    [
        (int, np.array([10, 20]), 10, 7),
        (float, range(2), 1, 0.5),
        (Literal["a", "b", "c"], ["b", "c", "b"], "b", "a"),
        (Mood, [Mood.CALM], "calm", "angry"),
        (list[int], [1, 2], [2, 2], [3]),
        (list[str], [], [], ["Bo"]),
        (int | None, [1], None, 2),
        (int | str, [1, "pass"], "pass", 2),
        (date, [date(2026, 1, 1)], "2026-01-01", "2026-01-02"),
        (dict[int, bool], [3], {"3": True}, {"4": True}),
    ],
)
def test_options_bind_every_kind_of_field(kind, options, inside, outside):
    answer = one(kind)
    assert understood(answer, {"v": inside}, v=options) == answer(v=inside)
    with pytest.raises(Unreadable):
        understood(answer, {"v": outside}, v=options)


def test_options_bind_a_model_and_a_policy_by_name_or_alias():
    for key in ("sender", "from"):
        options = {key: ["Bo"]}
        assert output(quiz(Letter, options=options, policy=lambda ask, mind: {"sender": "Bo"})) == {"from": "Bo"}
        with pytest.raises(InputError, match="policy for quiz gave"):
            output(quiz(Letter, options=options, policy=lambda ask, mind: {"from": "Cy"}))
    with pytest.raises(Paused, match=re.escape("[10, 20]")):
        output(quiz(one(int), options={"v": [10, 20]}), saying({"v": 7}))


def test_a_default_does_not_escape_the_options_and_an_impossible_branch_is_dropped():
    with refused("key coins"):
        understood(create_model("Gift", why=str, coins=(int, 0)), {"why": "so"}, coins=[1, 2])
    [branch] = schema_of(one(Tagged), {"coins": []})["properties"]["v"]["anyOf"]
    assert branch["properties"]["kind"]["enum"] == ["rest"]


@pytest.mark.parametrize(
    ("answer", "options", "cause"),
    [
        (RootModel[list[int]], {}, r"RootModel\[list\[int\]\] is a RootModel"),
        (Tree, {}, "Tree.branches is recursive"),
        *[(one(kind), {}, "Answer.v has no fixed form") for kind in (Any, dict, dict[str, int], list, Stone)],
        (one(Post | create_model("Note", text=str)), {}, "tell Note from an earlier type"),
        (one(int), {"v": ["ten"]}, "cannot hold the option 'ten'"),
        (one(int), {"v": [True]}, "cannot hold the option True"),
        (one(Annotated[int, Field(le=5)]), {"v": [1, 9]}, "cannot hold the option 9"),
        (one(Mood | None), {"v": ["glad"]}, "cannot hold the option 'glad'"),
        (one(Post), {"v": ["hi"]}, "give options to the fields inside"),
        (one(str), {"v": []}, "are empty"),
        (one(str), {"v": "Bo"}, "Give a list"),
        (one(str), {"v": {"An", "Bo"}}, "no fixed order"),
        (one(list[int]), {"v": [[1]]}, "single values"),
    ],
)
def test_what_cannot_work_is_refused_by_name_before_the_first_call(answer, options, cause):
    model = ScriptedModel()
    with pytest.raises(InputError, match=cause):
        output(quiz(Post, answer, options=options), model)
    assert model.prompts == []


def test_a_modules_output_is_refused_before_the_first_call_though_it_skips_round_1(hamlet):
    class Late(careb.Module):
        name, output, prompt = "late", one(Any), "Well?"

        def options(self, mind):
            return {} if mind.round > 1 else None

        def rule(self, mind):
            return {"v": 1}

    model, scenario = ScriptedModel(), hamlet.replace(modules=[Late()], rounds=2)
    with pytest.raises(InputError, match=r"Answer\.v has no fixed form"):
        careb.run(scenario, model=model)
    assert model.prompts == []
    assert careb.run(scenario).trace("An")[-1].output == {"v": 1}


def test_a_validator_that_refuses_a_random_answer_is_named():
    class Fussy(Post):
        @field_validator("text")
        @classmethod
        def _never(cls, text):
            raise ValueError("too dull")

    with pytest.raises(InputError, match=r"Fussy refuses the random answer.*too dull"):
        output(quiz(Fussy), "random")


def test_the_prompt_tells_every_branch():
    model = ScriptedModel()
    output(quiz(one(list[Tagged] | None)), model)
    kinds = words(
        "frame.form.either", first=words("frame.form.variant", number=1), second=words("frame.form.variant", number=2)
    )
    form = words("frame.form.either", first=words("frame.form.list", form=kinds), second=words("frame.form.null"))
    assert model.prompts[0].splitlines()[-6:] == [
        f'- "v": {form}',
        "  " + words("frame.form.variant_keys", number=1),
        '  - "kind": ' + words("frame.form.choice", choices='"give"'),
        '  - "coins": ' + words("frame.form.integer"),
        "  " + words("frame.form.variant_keys", number=2),
        '  - "kind": ' + words("frame.form.choice", choices='"rest"'),
    ]


@pytest.mark.parametrize(
    ("answer", "said", "reason"),
    [
        (one(Sentence), {"v": "We all keep our word. Or so I let them think."}, "high"),
        (create_model("Choice", why=str, cooperate=(bool, True)), {"why": "I will not."}, "key cooperate"),
        (create_model("Talk", why=str, to=(Literal["Bo", "Cy"] | None, None)), {"why": "For Bo."}, "key to"),
        (one(dict[Literal["A", "B"], int]), {"v": {"A": 5, "B": 5, "C": 90}}, "stray C"),
        (one(tuple[int, str]), {"v": {"1": 1, "2": "a", "3": 2}}, "stray 3"),
    ],
)
def test_a_reply_is_never_shortened_or_filled_in(answer, said, reason):
    with refused(reason):
        understood(answer, said)


class Everything(BaseModel):
    say: Post | Reply
    move: Tagged
    pair: tuple[Mood, int]
    tags: set[str]
    day: date
    hour: time
    wait: timedelta
    code: Code
    letter: Letter
    maybe: Maybe
    coins: list[int]
    reason: Sentence


EVERYTHING = {
    "say": {"text": "hi", "to": 3},
    "move": {"kind": "rest"},
    "pair": ["calm", 2],
    "tags": ["a", "b", "c", "d", "e"],
    "day": "2026-03-01",
    "hour": "14:30:00",
    "wait": "PT1H",
    "code": "AB-12",
    "letter": {"from": "Bo"},
    "maybe": {"act": "rest", "to": None},
    "coins": [5],
    "reason": "It is fair.",
}
STRICT = {
    "type", "enum", "anyOf", "properties", "required", "additionalProperties", "items", "minItems", "maxItems",
    "minimum", "maximum", "multipleOf", "minLength", "maxLength", "pattern", "format",
}  # fmt: skip


def assert_strict(schema):
    assert schema.keys() <= STRICT
    assert ("type" in schema) != ("anyOf" in schema)
    assert schema.get("enum") != []
    assert schema.get("format", "date") in ("date", "date-time", "duration", "uuid")
    if schema.get("type") == "object":
        assert (schema["required"], schema["additionalProperties"]) == (list(schema["properties"]), False)
    for part in [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]:
        assert_strict(part)
    if schema.get("type") == "array":
        assert_strict(schema["items"])


def test_every_type_works_on_rules_at_random_and_scripted():
    scenario = quiz(Everything, rule=EVERYTHING, options={"coins": [1, 5]})
    assert output(scenario) == EVERYTHING
    assert output(quiz(Everything, options={"coins": [1, 5]}, policy=lambda ask, mind: EVERYTHING)) == EVERYTHING
    for model in ("random", ScriptedModel()):
        run = careb.run(scenario.set(rounds=15), model=model)
        assert {coin for step in run.trace("An") for coin in Everything(**step.output).coins} == {1, 5}
        assert set(run.table("calls").status) <= {"ok"}


def test_every_type_works_through_each_providers_client(server, provider):  # noqa: F811
    reply = EVERYTHING | {"pair": {"1": "calm", "2": 2}}
    server.always = lambda request: Say(json.dumps(reply))
    model = careb.Model(f"{provider}:m", base_url=server.url(provider), output="schema")
    assert output(quiz(Everything), model) == EVERYTHING
    [request] = server.requests
    jsonschema.validate(reply, request.schema)
    assert words("frame.form.bounded_text", span=words("frame.form.at_most", high=30)) in request.prompt
    if provider != "anthropic":  # Its SDK rewrites the schema.
        assert_strict(request.schema)
        assert request.schema["properties"]["reason"]["maxLength"] == 60


@pytest.mark.parametrize(
    ("pattern", "sent"),
    [
        (r"^(?:a|b)\d{2}[\d_]\.$", r"^(a|b)[0-9]{2}[0-9_]\.$"),
        *[(pattern, None) for pattern in (r"\S", r"^\w+$", "^a|b$", "^.*$", "^[^a]$", "^a+?$", r"^a\$")],
    ],
)
def test_only_a_pattern_that_every_server_reads_is_sent(pattern, sent):
    assert portable({"type": "string", "pattern": pattern}).get("pattern") == sent


HASHABLE = [
    int, bool, str, Code, Mood, date, time, datetime, AwareDatetime, timedelta, UUID, HttpUrl, Decimal,
    Literal["a", 1, None], Annotated[float, Field(gt=0, lt=1)], Annotated[int, Field(multiple_of=5, lt=-3)],
    Annotated[float, Field(multiple_of=0.25)], Annotated[str, Field(max_length=9)],
]  # fmt: skip
ONLY_IN_THE_PROMPT = [
    Sentence,
    Annotated[date, Field(gt=date(2030, 1, 1), le=date(2030, 1, 3))],
    Annotated[time, Field(ge=time(22))],
    Annotated[timedelta, Field(lt=timedelta(minutes=5))],
    Annotated[str, Field(pattern=r"^[^\d]\w+ .*$", min_length=12, max_length=14)],
    Annotated[set[Mood], Field(min_length=2)],
]


def generated(rng, leaves, depth=3):
    def inner():
        return generated(rng, leaves, depth - 1)

    def model(**fields):
        return create_model(f"M{rng.getrandbits(30)}", **fields)

    makers = [
        lambda: list[inner()],
        lambda: tuple[inner(), inner()],
        lambda: frozenset[rng.choice(HASHABLE)],
        lambda: dict[Mood, inner()],
        lambda: inner() | None,
        lambda: model(a=(inner(), Field(alias="A a")), b=(inner() | None, None)),
        lambda: model(x=(inner(), ...)) | model(y=(inner(), ...), z=(int, ...)),
        lambda: Annotated[model(kind=(Literal["x"], ...), x=(inner(), ...)) | Tagged, Field(discriminator="kind")],
    ]
    return rng.choice(makers)() if depth and rng.random() < 0.75 else rng.choice(leaves)


@pytest.mark.parametrize("seed", range(60))
def test_any_reply_that_fits_the_schema_of_a_generated_type_is_usable(seed):
    rng, enforced = random.Random(seed), seed % 2 == 0
    answer = one(generated(rng, HASHABLE if enforced else ONLY_IN_THE_PROMPT))
    schema = schema_of(answer, {})
    sent = portable(schema)
    assert_strict(sent)
    assert '"v"' in form_of(schema, DEFAULT).in_words
    validator = jsonschema.Draft202012Validator(sent)
    for _ in range(10):
        drawn = sample(schema, rng)
        assert understood(answer, drawn) == answer.model_validate_json(json.dumps(drawn))
        reply = sample(sent, rng)
        validator.validate(reply)
        if enforced:
            assert isinstance(understood(answer, reply), answer)


def test_random_decimals_keep_to_their_digits():
    run = careb.run(
        quiz(one(Annotated[Decimal, Field(gt=0, max_digits=3, decimal_places=2)]), rounds=20), model="random"
    )
    drawn = {Decimal(step.output["v"]) for step in run.trace("An")}
    assert len(drawn) > 10
    assert all(0 < value < 10 and value == round(value, 2) for value in drawn)


def test_a_strict_type_takes_json():
    assert understood(one(tuple[date, Mood], strict=True), {"v": ["2026-03-01", "calm"]}).v[1] is Mood.CALM


def test_sets_and_patterns_are_the_same_in_every_process():
    program = (
        "import random, pydantic\n"
        "from careb.core import answer_types, sampling\n"
        "answer = pydantic.create_model('A', v=list[set[str]])(v=['edcba'.replace('', ' ').split()])\n"
        "answer_types.order_sets(answer)\n"
        "print(answer.model_dump_json(), sampling.sample({'type': 'string', 'pattern': '[^a]{9}'}, random.Random(1)))"
    )
    started = [
        subprocess.Popen(
            [sys.executable, "-c", program], stdout=subprocess.PIPE, env=os.environ | {"PYTHONHASHSEED": s}
        )
        for s in "12"
    ]
    first, second = (process.communicate()[0] for process in started)
    assert first == second
    assert first.startswith(b'{"v":[["a","b","c","d","e"]]}')


def test_a_persona_may_hold_numbers():
    model = ScriptedModel()
    output(quiz(Post).replace(agents=[Agent("An", persona={"age": np.int64(34), "height": 1.6})]), model)
    facts = [words("frame.persona.fact", key=key, value=value) for key, value in (("age", "34"), ("height", "1.6"))]
    assert " ".join(facts) in model.prompts[0]
    with pytest.raises(InputError, match="persona"):
        Agent("An", persona={"age": float("nan")})
