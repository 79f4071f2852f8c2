"""Questions put to agents as they were after some round."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from pydantic import BaseModel, Field

import careb
from careb import Agent, Event, InputError, Paused, Question, Scenario, Study, World
from careb.testing import ScriptedModel
from tests.studies.conftest import go
from tests.test_turnover import CHANGING, inn
from tests.words import words

TRUST = Question("How far do you trust Bo?", name="trust", scale=(1, 5), rule=lambda mind: mind.closeness("Bo"))


@pytest.fixture
def game():
    return careb.run(careb.load_scenario("dilemma", rounds=1), model=ScriptedModel())


def texts_asked(game, questions):
    return game.interview(questions, agents="Robin")["question"].tolist()


def test_agents_answer_as_they_then_were_and_nobody_remembers_being_asked(hamlet):
    model = ScriptedModel()
    result = careb.run(hamlet, model=model, out="r.careb")
    before = len(model.prompts)
    table = result.interview(["What is your secret?", TRUST], after=2, agents=["An", "Bo"])
    assert table[["round", "agent", "question"]].to_numpy().tolist() == [
        [2, name, question] for name in ("An", "Bo") for question in ("What is your secret?", "trust")
    ]
    asked = model.prompts[before:]
    assert len(asked) == 4 and sum("secret" in prompt for prompt in asked) == 2
    for prompt in asked:
        assert words("frame.history.round", round=2) in prompt
        assert words("frame.note", title=words("bdi.title"), round=2) in prompt
        assert not any(words(key, round=3) in prompt for key in ("frame.round", "frame.history.round"))

    assert careb.Run("r.careb").digest == result.digest == result.replay()
    result.extend(4)
    assert not any("secret" in prompt for prompt in model.prompts[before + 4 :])
    made = len(model.prompts)
    again = careb.Run("r.careb").interview(["What is your secret?", TRUST], after=2, agents=["An", "Bo"])
    assert again.equals(table) and len(model.prompts) == made
    assert careb.Run("r.careb").table("interviews")["answer"].tolist() == table["answer"].tolist()


def test_a_rule_reads_the_mind_of_that_round(hamlet):
    result, answers = careb.run(hamlet.set({"ethics.standard": 1, "identity.drift": 1}, edge_slope=1)), []
    for after in range(4):
        answers.append(result.interview(TRUST, after=after).set_index("agent")["answer"].to_dict())
        ties = result.table("ties").query("round <= @after and other == 'Bo'").groupby("agent")["after"].last()
        assert answers[-1] == {name: ties.get(name, 3) for name in result.agents}
    assert answers[0] != answers[-1]


def test_rules_cannot_answer_a_free_question_but_a_model_may_answer_for_them(hamlet):
    result = careb.run(hamlet)
    with pytest.raises(InputError, match="Rules cannot answer a free question"):
        result.interview("purpose")
    with pytest.raises(InputError, match="has no rule of its own"):
        result.interview(TRUST.replace(rule=None))
    model = ScriptedModel()
    assert set(result.interview("purpose", model=model)["by"]) == {"ScriptedModel:test"}
    assert len(model.prompts) == 4 and words("frame.purpose") in model.prompts[0]


def test_typed_answers_keep_to_their_form(hamlet):
    class Mood(BaseModel):
        hope: int = Field(ge=1, le=3)
        stays: bool

    questions = {"side": Question("Whose side?", choices=["An", "Bo"]), "mood": Question("How are you?", answer=Mood)}
    answers = careb.run(hamlet.set(rounds=1), model=ScriptedModel()).interview(questions).groupby("question")["answer"]
    found = answers.agg(set).to_dict()
    assert found["side"] <= {"An", "Bo"} and found["mood.hope"] <= {1, 2, 3} and found["mood.stays"] <= {True, False}


def test_only_those_who_were_there_are_asked():
    result = careb.run(inn(*CHANGING), model=ScriptedModel())
    assert result.interview("Well?", after=2)["agent"].tolist() == ["A", "Ccc", "Dddd"]
    with pytest.raises(InputError, match="Dddd was not there after round 1"):
        result.interview("Well?", after=1, agents="Dddd")


def test_a_budget_pauses_and_an_unusable_reply_is_never_an_answer(hamlet):
    model = ScriptedModel(lambda prompt, answer: "No comment." if "Confess" in prompt else None)
    result = careb.run(hamlet.set(rounds=1), model=model)
    before = len(model.prompts)
    with pytest.raises(Paused):
        result.interview("Well?", max_calls=3)
    assert len(result.interview("Well?")) == len(model.prompts) - before == 4
    with pytest.raises(Paused, match=r"no usable answer.*Raise --attempts\.$"):
        result.interview("Confess!")


def test_the_command(cli, hamlet):
    careb.run(hamlet, out="r.careb")
    Path("q.py").write_text(
        "import careb\nquestions = [careb.Question('=1+1', choices=['a', 'b'], rule=lambda m: 'b')]"
    )
    done = cli("interview", "r.careb", "--after", 2, "--questions", "q.py", "--agent", "An", "--out", "a.csv", "--json")
    assert done.json == {
        "answers": [{"round": 2, "agent": "An", "question": "=1+1", "answer": "b", "by": "rules"}],
        "calls": {"total": 0},
    }
    assert pd.read_csv("a.csv")["question"].tolist() == ["'=1+1"]
    dry = cli("interview", "r.careb", "--ask", "Why?", "--model", "openai:x", "--dry-run", "--json")
    assert dry.json["calls"] == 4 and len(careb.Run("r.careb").table("interviews")) == 1
    for flags, message in [
        ([], "either --ask"),
        (["--ask", "Why?"], "Rules cannot answer a free question"),
        (["--ask", " "], "no text"),
        (["--ask", "Why?", "--after", 9], "from 0 to 3"),
        (["--questions", "none.txt"], "no file"),
    ]:
        refused = cli("interview", "r.careb", *flags)
        assert refused.code == 2 and message in refused.err


def test_questionnaires_read_as_people_save_them(game):
    Path("q.txt").write_bytes("# Notes\r\nWer bist du?\r\n\r\n Warum? \r\n".encode("utf-16"))
    assert texts_asked(game, Path("q.txt")) == ["Wer bist du?", "Warum?"]
    Path("q.csv").write_bytes(
        "Name; Question ;Scale;choices\r\nt;Trüst, or not?;1 to 7;\r\n;Stay?;;yes | no\r\n".encode("cp1252")
    )
    answers = game.interview("q.csv")
    written = [Question("Trüst, or not?", name="t", scale=(1, 7)), Question("Stay?", choices=["yes", "no"])]
    assert game.interview(written, max_calls=0).equals(answers)  # Only the very same requests need no call.


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,scale\nWell?,07-Jan", 'row 2: the scale is .07-Jan.. Write it as "1 to 7"'),
        ("question,scale\nWell?,7 to 1", "Give the lowest first"),
        ("question,choices\nWell?,yes/no", r"Put \| between them"),
        ("question,choises\nWell?,a|b", "Did you mean 'choices'"),
        ("question,choices,scale\nWell?,a|b,1 to 2", "both choices and scale"),
        ("question\nWell?\nWell?", "is there twice"),
        ("text\nWell?", "no column headed 'question'"),
        ("question\n", "has 0 questions"),
    ],
)
def test_a_questionnaire_with_a_mistake_is_refused(game, text, message):
    Path("q.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        game.interview(Path("q.csv"))


def test_a_model_answers_before_the_first_round():
    model = ScriptedModel(lambda prompt, answer: {"answer": 4} if "trust Bo" in prompt else None)
    result = careb.run(careb.load_scenario("dilemma", rounds=1), model=model)
    assert result.interview(TRUST, after=0)["answer"].tolist() == [4, 4]


def test_the_name_of_a_file_is_never_asked_as_a_question(game):
    for name in ("my survey.TXT", "survey.docx"):
        Path(name).write_text("Who leads?")
    assert texts_asked(game, "my survey.TXT") == ["Who leads?"]
    with pytest.raises(InputError, match="no questionnaire that careb reads"):
        game.interview("survey.docx")


@pytest.mark.parametrize("out", [None, "longer.careb"])
def test_an_extended_run_keeps_its_answers_and_pays_for_none_again(hamlet, out):
    result = careb.run(hamlet.set(rounds=1), model=(model := ScriptedModel()))
    answers = result.interview("What happened?")
    longer = result.extend(2, out=out)
    assert longer.table("interviews").equals(result.table("interviews"))
    model.prompts.clear()
    assert longer.interview("What happened?", after=1).equals(answers)
    assert not model.prompts


class Talk(World):
    speeches: int = 1

    def setup(self, society):
        society.remember("An", "was born")

    def round(self, society):
        yield []
        society.emit(Event("Bo", "aside", "coughed", fleeting=True))
        society.emit(Event("Bo", "secret", "muttered", witnesses=[]))
        for _ in range(self.speeches):
            society.emit(Event("Bo", "speech", f"made point {society.round}"))


def talk(rounds=5, speeches=1, **settings):
    model = ScriptedModel(lambda prompt, answer: {"answer": prompt.count("made point")})
    world, agents = Talk(speeches=speeches), [Agent("An"), Agent("Bo")]
    return Scenario("talk", world=world, agents=agents, rounds=rounds, model=model, modules=[], **settings)


POINTS = Question("How many points were there?", scale=(0, 2000))


@pytest.mark.parametrize(
    ("scenario", "memory", "points"),
    [
        (talk(), None, 5),
        (talk(speeches=60), None, 300),
        (talk(), "own", 3),
        (talk(memory=1), None, 2),
        (talk(memory=1), "whole", 5),
        (talk(memory=2), None, 3),
        (talk().at(3, memory=0), None, 1),
        (talk(recall="retrieval").set({"recall.count": 1}), None, 2),
    ],
)
def test_an_agent_remembers_the_whole_run_unless_its_memory_was_chosen(scenario, memory, points):
    assert careb.run(scenario).interview(POINTS.replace(memory=memory), agents="An")["answer"].tolist() == [points]


def test_a_chosen_memory_that_equals_the_default_is_still_known_from_the_file():
    for name, scenario in {"chosen": talk(memory=2), "default": talk()}.items():
        careb.run(scenario, out=f"{name}.careb")
        careb.Run(f"{name}.careb").interview(POINTS, agents="An", scenario=talk())
    used = [careb.Run(f"{name}.careb").table("interviews")["memory"].item() for name in ("chosen", "default")]
    assert used == ["own", "whole"]


def test_it_remembers_its_start_and_nothing_fleeting_or_unseen():
    model = ScriptedModel()
    careb.run(talk(), model=model).interview("Well?", agents="An")
    assert [model.prompts[-1].count(text) for text in ("was born", "coughed", "muttered")] == [1, 1, 0]


@pytest.mark.usefixtures("no_figures")
def test_a_run_too_long_to_remember_is_refused_before_any_call():
    long = talk(rounds=13, speeches=90)
    result = careb.run(long)
    with pytest.raises(InputError, match=r"after round 12 or earlier.*--memory own"):
        result.interview(POINTS, agents="An")
    assert result.interview(POINTS, after=12, agents="An")["answer"].tolist() == [1080]
    with pytest.raises(InputError, match="over 1,000 events"):
        go(Study(long, arms={"quiet": {"speeches": 1}}, metrics={"points": POINTS}, seeds=1))
    assert not Path("s").exists()


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize(("arm", "points"), [({"memory": 3}, [3, 4]), ({"speeches": 2}, [5, 10])])
def test_where_one_arm_has_a_memory_of_its_own_so_has_the_baseline(arm, points):
    results = go(Study(talk(), arms={"other": arm}, metrics={"points": POINTS}, seeds=1))
    assert results.runs()["points"].tolist() == results.interview(POINTS, agents="An")["answer"].tolist() == points


def test_an_agent_who_cannot_answer_has_an_empty_row_and_is_no_part_of_a_metric():
    mixed = talk().replace(agents=[Agent("An"), Agent("Bo", model="rules")])
    answers = careb.run(mixed).interview(POINTS).set_index("agent")
    assert answers["answer"].isna().tolist() == [False, True] and answers.loc["Bo", "by"] == "nobody"
    with pytest.raises(InputError, match=r"Bo has no model.*agents="):
        go(Study(talk(), arms={"mixed": mixed}, metrics={"points": POINTS}, seeds=1))


def test_a_run_that_is_not_reproduced_shows_what_it_holds_and_refuses_the_rest(cli):
    result = careb.run(careb.load_scenario("dilemma", rounds=1), model=(model := ScriptedModel()), out="r.careb")
    answers, found = result.interview("purpose"), result.why("Robin", 1, samples=1)
    with closing(sqlite3.connect("r.careb")) as file, file:
        file.execute("UPDATE meta SET value = '\"0.2.0\"' WHERE key = 'careb'")
        file.execute("UPDATE calls SET request = 'in other words'")
        file.execute("UPDATE inquiries SET value = json_remove(value, '$.careb', '$.memory', '$.plain')")
    before, calls = Path("r.careb").read_bytes(), len(model.prompts)
    assert careb.Run("r.careb").interview("purpose").equals(answers)
    assert careb.Run("r.careb").why("Robin", 1, "move", samples=1).causes == found.causes
    for command, code in [
        ("why --agent Robin --round 1 --samples 1", 0),
        ("why --agent Robin --round 1", 2),
        ("why --agent Robin --round 1 --samples 1 --model openai:x", 2),
        ("interview --ask purpose --agent Robin", 0),
        ("interview --ask purpose --ask Well?", 2),
        ("interview --ask purpose --after 0", 2),
        ("interview --ask purpose --memory whole", 2),
        ("interview --ask purpose --model openai:x", 2),
    ]:
        done = cli(*command.split(), "r.careb")
        assert done.code == code and ("install careb 0.2.0" if code else "careb 0.2.0 made this") in done.out + done.err
    assert (Path("r.careb").read_bytes(), len(model.prompts)) == (before, calls)
