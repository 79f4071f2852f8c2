"""Respondents as agents, and their answers as metrics. Every respondent here is invented."""

import json
import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import careb
from careb import InputError, Question, Results, Study, load_scenario, load_survey
from careb.scenario.respondents import seated
from careb.testing import ScriptedModel
from careb.viewer.site import Site
from tests.studies.conftest import go

THREE = pd.DataFrame({"id": ["a", "b", "c"], "age": [20, 40, 60], "job": ["smith", "=1+1", None], "w": [1, 2, 5]})
SUPPORT = Question("Do you back it?", labels={1: "never", 5: "fully"}, dont_know=True)
ALONE = {"alone": {"talk": False}}


def poll(people, **settings):
    return load_scenario("deliberative-poll", rounds=1, **settings).replace(agents=people)


def respondents(answer):
    """A model whose agents give `answer(age, wave)`. The wave is "before", "alone" or "talk"."""

    def script(prompt, kind):
        if SUPPORT.text not in prompt:
            return {"words": "Hear me.", "position": 3}
        wave = {0: "before", 1: "alone"}.get(prompt.count("Hear me."), "talk")
        return json.dumps({"answer": answer(int(re.search(r"age is (\d+)", prompt)[1]), wave)})

    return ScriptedModel(script)


@pytest.mark.parametrize("kind", ["sav", "dta"])
def test_a_model_is_told_question_texts_and_value_labels(kind):
    library = pytest.importorskip("pyreadstat")
    table = pd.DataFrame({"nuclear_att": [1, 3], "age": [71, 99], "group": [1, 1], "secret": [7, 8]})
    labels = {"nuclear_att": {1: "opposed", 5: "in favour"}, "group": {1: "control"}, "age": {99: "refused"}}
    write = getattr(library, f"write_{kind}")
    write(table, f"s.{kind}", column_labels={"nuclear_att": "Is nuclear safe?"}, variable_value_labels=labels)
    people = load_survey(f"s.{kind}", facts=["Nuclear_att", "age"], traits="group", labels={"age": {99: None}})
    model = ScriptedModel()
    careb.run(poll(people), model=model)
    told = "\n".join(model.prompts)
    assert 'To "Is nuclear safe?" you answered "opposed". Your age is 71.' in told
    assert '"3 (1 = opposed, 5 = in favour)".\n' in told
    assert not re.search("99|refused|nuclear_att|secret|family|control", told)


def test_ticked_boxes_and_counts():
    Path("s.csv").write_text('pets,kids\n2,0\n"1,10",3.0\nOther,1\n')
    pets = {"pets": {1: "cat", 2: "dog", 10: "fish"}}
    people = load_survey("s.csv", facts={"pets": None, "kids": "number of children"}, labels=pets, numbers="kids")
    assert [list(one.persona.values()) for one in people] == [["dog", "0"], ["cat; fish", "3"], ["Other", "1"]]
    with pytest.raises(InputError, match="row 2: pets is 2"):
        load_survey("s.csv", facts="pets")


def test_codes_for_no_answer_and_scales_around_0():
    table = pd.DataFrame({"age": [71, 999, 23], "side": [-2, 0, -9], "debt": [-500, 999, 4000]})
    labels = {"age": {999.0: None}, "side": {-2.0: "left", 2.0: "right", -9.0: None}}
    people = load_survey(table, facts=list(table), traits="age", labels=labels, numbers="debt")
    assert [one.persona for one in people] == [
        {"age": "71", "side": "left", "debt": "-500"},
        {"side": "0 (-2 = left, 2 = right)", "debt": "999"},
        {"age": "23", "debt": "4000"},
    ]
    assert [one.traits.get("age") for one in people] == [71, None, 23]
    assert load_survey(table[1:], facts="debt")[0].persona == {"debt": "999"}, "it is not the highest"


def test_the_authors_own_trials_in_qualtrics_are_no_respondents():
    Path("q.csv").write_text(
        "ResponseId,Status,DistributionChannel,Q4,w\n"
        "Response ID,Response Type,Distribution Channel,Your home? - Selected Choice,w\n"
        "R_a,1,preview,Hill,\nR_b,Survey Test,,Hill,\nR_c,0,anonymous,Bay,1\n"
    )
    assert [one.persona for one in load_survey("q.csv", facts="Q4", weight="w")] == [{"Your home?": "Bay"}]


def test_a_qualtrics_export():
    ids = ",".join(f'"{{""ImportId"":""{key}""}}"' for key in ("_recordId", "QID4"))
    Path("q.csv").write_text(f"ResponseId,Q4\nResponse ID,Where do you live?\n{ids}\nR_a,Hill\nR_b,\n")
    people = load_survey("q.csv", facts="Q4", id="ResponseId")
    assert [(one.traits["respondent"], one.persona) for one in people] == [
        ("R_a", {"Where do you live?": "Hill"}),
        ("R_b", {}),
    ]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("a,30,1\nb,40,-1", {}, "row 3: the weight w is -1"),
        ("a,30,\nb,40,1", {}, "row 2: the weight w is missing"),
        ("a,30,1\nb,40,NA", {}, "row 3: the weight w is missing"),
        ("a,30,1\nb,40,inf", {}, "row 3: .*inf"),
        ("a,30,heavy\nb,40,light", {}, "row 2: the weight w is 'heavy'"),
        ("", {}, "no respondents"),
        ("a,30,0\nb,40,0", {}, "no respondents with a weight above 0"),
        ("a,30,1\na,40,1", {"id": "id"}, "row 3: id 'a' is also at row 2"),
        ("a,1,1\nb,2,1", {}, "row 2: q is 1, which would tell a model nothing. Give its words"),
        ("a,1,1\nb,9,1", {"labels": {"q": {1: "yes", 2: "no"}}}, "row 3: q is 9"),
        ("a,1,1\nb,2,1", {"facts": {"q": "How did you vote?"}}, "row 2: q is 1.*numbers="),
        ("a,30,1\nb,40,1\nc,-99,1", {}, "row 4: q is -99.*no answer"),
        ("a,agree,1\nb,disagree,1\nc,-99,1", {}, "row 4: q is -99"),
        ("a,30,1\nb,999,1", {}, "row 3: q is 999"),
        ("a,30,1\nb,40,0", {"draw": 2}, "has 1 respondents to draw 2"),
        ("a,30,1", {"draw": 0}, "draw is 0"),
        ("a,30,1", {"facts": ["qq"]}, "no column headed 'qq'"),
        ("a,30,1", {"facts": []}, "No column is chosen"),
        ("a,30,1", {"labels": {"id": {}}}, "Unknown fact or trait in labels"),
    ],
)
def test_mistakes_name_the_row_and_the_fix(rows, options, message):
    Path("s.csv").write_text(f"id,q,w\n{rows}\n")
    with pytest.raises(InputError, match=message):
        load_survey("s.csv", **{"facts": ["q"], "weight": "w"} | options)


def drawn(seats, seed):
    return [agent.traits["respondent"] for agent in seated(seats, seed)]


def test_each_is_drawn_as_often_as_its_weight_says():
    """Of two seats, 1:2:5 earns 0.25, 0.5 and 1.25. One by one without replacement, c could never pass 1."""
    seats = load_survey(THREE, facts="age", weight="w", id="id", draw=2)
    draws = [drawn(seats, seed) for seed in range(2_000)]
    times = Counter(one for draw in draws for one in draw)
    assert [times[one] / 2_000 for one in "abc"] == pytest.approx([0.25, 0.5, 1.25], abs=0.035)
    assert sum(draw[0] == "a" for draw in draws) / 2_000 == pytest.approx(0.125, abs=0.025)  # No seat is special.


@settings(max_examples=25)
@given(st.lists(st.integers(0, 50), min_size=2, max_size=12).filter(any), st.integers(0, 99), st.data())
def test_nobody_is_drawn_more_or_less_than_rounding_allows(weights, seed, data):
    size = data.draw(st.integers(1, sum(map(bool, weights))))
    times = Counter(drawn(load_survey(pd.DataFrame({"w": weights}), traits="w", weight="w", draw=size), seed))
    assert all(abs(times[row] - size * weight / sum(weights)) < 1 for row, weight in enumerate(weights))


def test_weighted_means_and_change_worked_by_hand():
    table = {(20, "before"): 1, (40, "before"): 2, (60, "before"): 3, (20, "talk"): 5, (40, "talk"): 5, (60, "talk"): 4}
    table |= {(20, "alone"): "don't know", (40, "alone"): 3, (60, "alone"): 3}
    people = load_survey(THREE, facts=["age", "job"], weight="w", id="id")
    metrics = {"mean": SUPPORT, "top": SUPPORT.share(5), "moved": SUPPORT.change(), "won": SUPPORT.change(5)}
    metrics = {"won_before": SUPPORT.mean(after=0), **metrics}
    model = respondents(lambda *asked: table[asked])
    results = go(Study(poll(people, model=model), arms=ALONE, metrics=metrics, seeds=1))
    columns = ["mean", "top", "moved_before", "moved_after", "moved", "won", "moved_missing"]
    talk, alone = results.runs()[columns].values.tolist()
    assert talk == pytest.approx([35 / 8, 3 / 8, 20 / 8, 35 / 8, 15 / 8, 3 / 8, 0])
    assert alone == pytest.approx([3, 0, 19 / 7, 3, 2 / 7, 0, 1 / 8])
    assert results.runs()["won_before"].tolist() == [20 / 8, 20 / 8]
    assert f"{SUPPORT.text}\n1 = never\n5 = fully" in model.prompts[-1]
    assert Results(results.path).replay(progress=False) == 2 and "less the same agents'" in results.methods()
    assert "no answer are left out of moved: 0.0% in baseline, 12.5% in alone." in results.methods()
    assert "less the same agents'" in Site([results.path]).index()["study"]["meanings"]["moved"]

    results.export("tables")
    rows = pd.read_csv("tables/survey.csv", dtype=str, keep_default_na=False).query("arm == 'alone' and round == '1'")
    assert rows[["respondent", "age", "job", "survey_weight", "moved", "moved_missing"]].values.tolist() == [
        ["a", "20", "smith", "1", "", "don't know"],
        ["b", "40", "'=1+1", "2", "3", ""],
        ["c", "60", "", "5", "3", ""],
    ]


@pytest.mark.slow
def test_a_draw_is_shared_by_the_arms_and_its_weights_count_once():
    """The weighted share of the old is 3/4. Ignoring the weights gives 1/2, and counting them twice 9/10."""
    table = pd.DataFrame({"id": [f"person-{n:02}" for n in range(40)], "old": [0, 1] * 20, "w": [1, 3] * 20})
    table.to_csv("s.csv", index=False)
    old = Question("Are you old?", scale=(0, 1), rule=lambda mind: mind.agent.traits["old"])
    people = load_survey("s.csv", traits="old", weight="w", id="id", draw=10)
    results = go(Study(poll(people), arms=ALONE, metrics={"old": old}, seeds=8))
    assert results.runs()["old"].mean() == pytest.approx(0.75, abs=0.07)
    samples = results.table("agents").groupby(["arm", "seed"])["respondent"].agg(tuple)
    assert samples["alone"].equals(samples["baseline"]) and samples.nunique() == 8

    Path("s.csv").unlink()
    run = results.run("alone", 1)
    assert set(re.findall(r"person-\d\d", run.path.read_bytes().decode("latin-1"))) == set(samples["alone", 1])
    assert "person-" not in (results.path / "manifest.json").read_text()
    assert careb.Run(run.path).replay(progress=False) == run.digest


def test_a_file_with_code_replays_and_forks_without_its_survey(cli):
    THREE.to_csv("s.csv", index=False)
    Path("own.py").write_text(
        "from careb import load_scenario, load_survey\n"
        "people = load_survey('s.csv', facts='age', weight='w', draw=2)\n"
        "scenario = load_scenario('commons', rounds=2).replace(name='own', agents=people)\n"
    )
    digest = cli("run", "own.py", "--out", "a.careb", "--json").json["digest"]
    assert cli("run", "own.py", "--out", "a.careb", "--json").json["digest"] == digest
    assert careb.Run("a.careb").fork(2, scenario="own.py").digest == digest
    Path("s.csv").unlink()
    assert cli("replay", "a.careb", "--scenario", "own.py", "--json").json["digest"] == digest
    assert careb.Run("a.careb").fork(2, scenario="own.py").digest == digest
    assert "no file or folder s.csv" in cli("run", "own.py").err


def test_one_who_declines_is_counted_and_costs_nobody_else_an_answer(capsys):
    model = respondents(lambda age, wave: {20: "I cannot say", 40: "Don’t know", 60: 4}[age])
    run = careb.run(poll(load_survey(THREE, facts="age")), model=model, out="r.careb")
    answers, calls = run.interview(SUPPORT), len(model.prompts)
    assert answers[["answer", "missing"]].fillna({"answer": 0, "missing": ""}).values.tolist() == [
        [0, "declined"],
        [0, "don't know"],
        [4, ""],
    ]
    assert "1 of 3 answers are missing" in capsys.readouterr().err
    assert careb.Run("r.careb").interview(SUPPORT).equals(answers) and run.interview(SUPPORT).equals(answers)
    assert len(model.prompts) == calls and careb.Run("r.careb").replay() == run.digest


def view(age):
    return 1 + age % 4


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (lambda age, wave: "don't know" if wave == "alone" and view(age) < 3 else view(age), "withheld"),
        (lambda age, wave: "don't know" if view(age) == 1 else view(age) + (wave == "alone"), "higher"),
        (lambda age, wave: "don't know" if (age, wave) == (20, "alone") else view(age) + (wave == "alone"), "higher"),
    ],
    ids=["opponents fall silent, and nobody moves", "the same people never know", "too few fall silent to matter"],
)
@pytest.mark.slow
def test_a_verdict_is_withheld_where_missing_answers_could_have_made_it(answer, verdict):
    people = load_survey(pd.DataFrame({"age": range(20, 60)}), facts="age", draw=12)
    study = Study(poll(people, model=respondents(answer)), arms=ALONE, metrics={"support": SUPPORT}, seeds=10)
    [row] = go(study).summary().contrasts
    assert (row.verdict, row.low > 0) == (verdict, True)
    assert ("not the same agents'" in row.reason) == (verdict == "withheld")


def test_a_dry_run_counts_both_waves(cli):
    total = cli(
        "ablate",
        "deliberative-poll",
        "--seeds",
        1,
        "--out",
        "s",
        "--model",
        "openai:gpt-4o-mini",
        "--dry-run",
        "--json",
    ).json
    assert 12 * 3 <= total["steps"]["interview"]["calls"] <= 12 * 4  # The arms may share the first wave.


def test_a_questionnaire_with_labels_numbers_and_remarks():
    Path("q.csv").write_text(
        "name,question,choices,labels,dont_know,remarks\n"
        "boats,How many?,0 | 2 | 10,,yes,piloted\nsea,How calm?,,-1 = rough | 1 = flat,keine Ahnung,\n"
        "rain,Rain?,Yes | Can’t tell,,,\n"
    )
    said = {"How many?": 10, "-1 = rough\n1 = flat": "keine Ahnung", "Rain?": "Can't tell"}
    model = ScriptedModel(lambda prompt, kind: json.dumps({"answer": next(said[q] for q in said if q in prompt)}))
    run = careb.run(poll(load_survey(THREE, facts="age")))
    run.interview("q.csv", agents="P1", model=model)
    [row] = run.table("survey").to_dict("records")
    assert (row["boats"], row["sea"], row["sea_missing"], row["rain"]) == (10, None, "don't know", "Can’t tell")
    Path("q.csv").write_text("question,options\nRain?,yes | no\n")
    with pytest.raises(InputError, match=r"Unknown column of q\.csv: 'options'"):
        run.interview("q.csv", model=model)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Question("?", scale=(1, 5), labels=["no", "yes"]), "2 labels do not fit"),
        (lambda: Question("?", scale=(1, 5), labels={7: "yes"}), "no point of its scale"),
        (lambda: Question("?", dont_know=True), "goes with a scale"),
        (lambda: SUPPORT.change(before=2, after=1), "from round 2 to 1"),
        (lambda: go(Study(poll([careb.Agent("An")]), arms=ALONE, metrics={"a": SUPPORT.change(before=1)})), "is over"),
    ],
)
def test_questions_that_make_no_sense(make, message):
    with pytest.raises(InputError, match=message):
        make()
