"""`careb code`, as a user meets it."""

import json
import re
import shlex
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from langchain_ollama import ChatOllama
from pydantic import BaseModel

import careb
from careb.testing import ScriptedModel
from careb.viewer.site import Site
from tests.coding.planted import CODEBOOK, MARKET, coder, shown, talk, truth
from tests.conftest import ROOT
from tests.providers.server import Server
from tests.text.platforms import forum

TALK = talk()
LABELS = truth(TALK["text"].sample(100, random_state=1))


def code(source, **more):
    return careb.code(source, CODEBOOK, progress=False, **more)


@pytest.mark.slow
def test_the_guides_three_commands_give_a_corrected_contrast(cli, study, embedded):
    guide = (ROOT / "docs" / "coding.md").read_text(encoding="utf-8")
    Path("codebook.csv").write_text(re.search(r"```text.*?\n(.*?)```", guide, re.S)[1])
    Path("my-study").symlink_to(study.path)
    draw, apply, methods = (
        shlex.split(line)[1:] for line in re.search(r"```console\n(.*?)```", guide, re.S)[1].splitlines()
    )
    assert cli(*draw).code == 0
    sheet = pd.read_excel("labels.xlsx")
    assert (len(sheet), list(sheet)) == (400, ["text", "offer", "threat", "text_id"])
    sheet.assign(**truth(sheet["text"])).to_excel("labels.xlsx", index=False)
    assert re.search(r"offer +generous +10 +0\.[45]\d+ .* higher", cli(*apply).out)
    assert re.search(r"## Coding.*ridge regression.*offer \| generous.*higher", cli(*methods).out, re.S)
    assert list(pd.read_csv("coded.csv")) == ["arm", "seed", "round", "agent", "kind", "text", *CODEBOOK, "coded_by"]


@pytest.mark.slow
def test_a_coder_that_errs_in_one_arm_makes_a_raw_contrast_and_no_corrected_one(study):
    model = coder(fooled_by="kindly")
    unchecked = code(study, model=model)
    assert set(unchecked.contrasts()["verdict"]) == {"unchecked"} and unchecked.contrasts()["low"].isna().all()
    assert not any(re.search(r"formal|generous|baseline|\bAn\b", prompt) for prompt in model.prompts)
    labels = truth(unchecked.table()["text"].sample(300, random_state=1))
    found = code(study, model=model, labels=labels, max_calls=0).contrasts().set_index(["code", "arm"]).loc["offer"]
    assert found["verdict"].to_dict() == {"generous": "higher", "formal": "unclear"}
    assert found.loc["formal", "raw_mean"] > 0.3 and found.loc["formal", "low"] < 0 < found.loc["formal", "high"]
    assert model.prompts[0].partition("\n")[0] in study.methods()
    assert study.replay(progress=False) == 30, "the study itself is as it was"


@pytest.mark.slow
def test_a_codes_contrasts_stand_where_the_study_is_read(cli):
    def grown(seeds):
        design = careb.Study(MARKET, arms={"generous": {"offers": 0.7}}, metrics=["rounds_played"], seeds=seeds)
        return design.run("study", workers=1, progress=False)

    site = Site([(study := grown(2)).path])
    found = code(study, model=coder()).contrasts()
    assert re.search(r"Contrasts in codes.*offer +generous.*unchecked.*not registered", cli("show", "study").out, re.S)
    assert [row["mean"] for row in cli("show", "study", "--json").json["code_contrasts"]] == found["mean"].tolist()
    assert "Contrasts in codes" in site.get(("index",)) and "Contrasts in codes" in study._repr_html_()
    study.export("out")
    exported = pd.read_csv("out/code-contrasts.csv")
    assert exported["mean"].tolist() == pytest.approx(found["mean"].tolist())
    assert exported[["verdict", "registered"]].values.tolist() == [["unchecked", False]] * 2
    assert "not registered" in Path("out/codes.tex").read_text(encoding="utf-8")
    assert grown(3).summary().code_contrasts == [], "they were of fewer runs"


def test_an_empty_text_among_the_labels_is_left_out_as_in_the_source():
    corpus = pd.concat([truth(TALK["text"][:20]), truth([" "])])
    assert code(corpus, labels=corpus, model=coder()).summary().labelled == 20


def test_out_is_a_csv_file(cli):
    assert "End its name with .csv" in cli("code", "talk.csv", "--codebook", "c.csv", "--out", "coded.xlsx").err


@pytest.mark.slow
def test_with_every_text_labelled_a_contrast_is_that_of_the_true_metric(study):
    events = study.table("events")
    by_run = events["quote"].str.contains("share").groupby([events["arm"], events["seed"]]).mean()
    found = code(study, model=coder(fooled_by="well"), labels=truth(events["quote"])).summary()
    assert found.contrasts[0].mean == pytest.approx((by_run["generous"] - by_run["baseline"]).mean())
    assert found.arms[0].share == pytest.approx(by_run["baseline"].mean())


@pytest.mark.slow
def test_labels_from_one_arm_are_refused(study):
    events = study.table("events").query("arm == 'formal'")
    with pytest.raises(careb.InputError, match=r"no random sample.*arm"):
        code(study, labels=truth(events["quote"].sample(100, random_state=1)))


def test_codes_stand_beside_the_speech_and_in_a_runs_methods():
    run = careb.run(MARKET, out="run.careb", progress=False)
    site = Site([run.path])
    before = site.etag("run")
    code(run, model=coder()).summary()
    events = json.loads(site.get(("round", "run", 1)))["events"]
    assert [event.get("codes") for event in events] == [["offer"] if "share" in e["quote"] else None for e in events]
    assert site.etag("run") != before and "every share is unchecked" in run.methods()
    longer = careb.run(MARKET.replace(rounds=2), out="run.careb", progress=False)
    assert "coded before the record last changed" in longer.methods()


def test_a_text_is_paid_for_once_whatever_source_it_comes_in():
    model = coder()
    assert code(pd.concat([TALK[:30]] * 2), model=model).estimate()["calls"] == 30 and not Path("runs").exists()
    with pytest.raises(careb.Paused, match="10 calls"):
        code(TALK[:30], model=model, max_calls=10).summary()
    assert code(TALK[:30], model=model).estimate()["calls"] == 20
    assert code(TALK[:40][::-1], model=model).summary().calls == len(model.prompts) == 40
    assert len({prompt.removesuffix(json.dumps(shown(prompt))) for prompt in model.prompts}) == 1, "the text is last"


def test_a_served_model_is_sent_temperature_0_and_the_codebook_first(cli):
    TALK[:3].to_csv("talk.csv", index=False)
    pd.DataFrame(CODEBOOK.items(), columns=["code", "definition"]).to_csv("codebook.csv", index=False)
    with Server() as server:
        model = ["--model", "ollama:m", "--base-url", server.url("ollama")]
        found = cli("code", "talk.csv", "--codebook", "codebook.csv", *model, "--json").json
        code(TALK[:1], model=ChatOllama(model="own", base_url=server.url("ollama"))).summary()
    assert list(found["codes"][0]) == ["code", "share", "low", "high", "raw_share", "labelled", "kappa", "f1"]
    assert [one.body["options"]["temperature"] for one in server.requests] == [0] * 4
    system, user = server.requests[0].body["messages"]
    assert CODEBOOK["offer"] in system["content"] and shown("\n" + user["content"]) in set(TALK["text"])


def test_a_judged_question_is_put_as_the_coder_puts_it():
    class Score(BaseModel):
        polite: bool

    class Judged(careb.World):
        reflects = False

        def round(self, society):
            yield [careb.Ask("An", "speak", "Polite?", Score, lambda mind: {"polite": True})]
            yield [
                careb.Ask("An", "score", "Polite?", Score, lambda mind: {"polite": True}, sees={"a": "b"}, judged=True)
            ]

    with Server() as server:
        model = careb.Model("ollama:m", base_url=server.url("ollama"))
        agents = [careb.Agent("An")]
        careb.run(
            careb.Scenario("s", world=Judged(), agents=agents, rounds=1, model=model, judge=model, temperature=1.2)
        )
    assert [one.body["options"]["temperature"] for one in server.requests] == [1.2, 0]
    assert server.requests[1].body["messages"][-1]["content"] == "a: b"


def test_failures_are_counted_and_never_read_as_0():
    wanted = truth(TALK["text"])
    few = code(TALK, model=coder(refuses="I share or else"), attempts=1)
    failed = wanted["offer"] * wanted["threat"] == 1
    assert few.summary().failed == failed.sum() > 0
    assert few.summary().codes[0].raw_share == pytest.approx(wanted["offer"][~failed].mean())
    assert few.table()["offer"].isna().tolist() == failed.tolist() == (few.table()["coded_by"] == "failed").tolist()
    many = {"model": coder(refuses="share"), "attempts": 1, "journal": "other"}
    assert code(TALK, **many).summary().codes[0].share is None
    offer = code(TALK, labels=LABELS, **many).summary().codes[0]
    assert offer.raw_share == 0 and offer.low < wanted["offer"].mean() < offer.high


def test_the_classifier_is_scored_on_labels_that_it_did_not_see(embedded):
    assert code(TALK, labels=LABELS).summary().codes[0].kappa > 0.9
    noise = LABELS.assign(offer=LABELS["offer"].sample(frac=1, random_state=2).to_numpy())
    assert abs(code(TALK, labels=noise).summary().codes[0].kappa) < 0.25


AWKWARD = ["=1+1", "-2", "@me", "007", "1/2", "TRUE", "NA", "'tis so", 'a, "b"\nc', "déjà vu 你好", "bell\x07", "+ x"]


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_keeps_text_as_text_and_matches_after_excel(name, embedded):
    source = pd.DataFrame({"text": AWKWARD})
    assert code(source).sheet(name) == len(AWKWARD)
    if name.endswith("xlsx"):
        assert {cell.data_type for cell in openpyxl.load_workbook(name).active["A"]} == {"s"}
        sheet = pd.read_excel(name, dtype=str, keep_default_na=False)
    else:
        sheet = pd.read_csv(name, dtype=str, keep_default_na=False)
        assert not sheet["text"].str.match("[=+@-]").any()
    sheet = sheet.assign(offer=sheet["text"].str.contains("^007|vu") * 1, threat=0)
    excel = sheet.replace({"text": {"007": "7", "1/2": "02-Jan", "TRUE": "WAHR"}})
    excel.to_csv("saved.csv", sep=";", index=False, encoding="cp1252", errors="replace")
    sheet.drop(columns="text_id").to_csv("no-ids.csv", index=False)
    for labels in ("saved.csv", "no-ids.csv"):
        assert code(source, labels=labels).table().query("offer == 1").index.tolist() == [3, 9]
    with pytest.raises(careb.InputError, match="may hold labels"):
        code(source).sheet(name)


def test_a_sheet_that_is_labelled_from_the_top_can_be_continued():
    code(TALK).sheet("first.csv", 60)
    first = pd.read_csv("first.csv")
    first.update(truth(first["text"][:40]))
    code(TALK, labels=first).sheet("more.csv", 80)
    more = pd.read_csv("more.csv")
    assert more[:60].equals(first) and (len(more), more["offer"].count()) == (80, 40)


def changed(row, column, value):
    labels = LABELS.astype(object)
    labels.loc[row - 2, column] = value
    return labels


@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        (changed(5, "text", "Nobody said this"), "row 5: the text 'Nobody said this' is not in"),
        (changed(6, "offer", 2), "row 6: offer is '2'"),
        (changed(7, "threat", None), "row 7: threat is empty"),
        (changed(8, ["offer", "threat"], None), "row 8: offer is empty"),
        (LABELS.assign(joke=0), "row 2: there is a label for 'joke', a code that the codebook lacks"),
        (LABELS.drop(columns="threat"), "no column for the code 'threat'"),
        (LABELS[:5], "at least 20"),
        (truth(TALK["text"][:100]), "no random sample.*their place"),
        (truth(TALK["text"]).query("offer == 1"), "no random sample"),
    ],
)
def test_bad_labels_are_refused_before_any_call(labels, problem):
    labels.to_csv("labels.csv", index=False)
    with pytest.raises(careb.InputError, match=problem):
        code(TALK, labels="labels.csv", model=ScriptedModel(), max_calls=0)


@pytest.mark.parametrize(
    ("rows", "problem"), [("a,x\nA,y", "row 3.*taken"), ("a,", "row 2.*empty"), ("text,x", "taken")]
)
def test_a_bad_codebook_is_refused_by_its_row(rows, problem):
    Path("codebook.csv").write_text(f"code,definition\n{rows}\n")
    with pytest.raises(careb.InputError, match=problem):
        careb.code(TALK, "codebook.csv")


def test_a_log_is_coded_by_thread():
    found = code(forum(Path("forum")), model=coder())
    assert (found.summary().unit, set(found.table()["kind"])) == ("thread", {"post", "comment"})
