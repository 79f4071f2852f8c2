"""The cache, the judge, runs and the report, as a user meets them."""

import base64
import gzip
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import careb
from careb.analysis.text.dimensions import PARTS
from careb.coding import embedding
from careb.testing import ScriptedModel
from tests.text.platforms import words

QUICK = {"text": True, "nulls": 0, "min_posts": 10}


def reasons(summary):
    return {f"{name}.{part}": summary[name][part]["reason"] for name, parts in PARTS.items() for part in parts}


def fair(prompt, answer):
    if "verdict" in answer:
        return {"verdict": "template" if "garden" in prompt else "no"}
    return "no idea" if 'number 1"' in prompt else answer | {"conflict": "fool" in prompt}


def test_each_text_is_embedded_once_and_a_second_analysis_embeds_nothing(cli, forum, embedded):
    first = cli("analyze", forum, "--text", "--min-posts", 10, "--nulls", 9, "--json").json
    assert len(embedded) == len(set(embedded)) == 24 + 2 + 1
    assert cli("analyze", forum, "--text", "--min-posts", 10, "--nulls", 9, "--json").json == first
    assert len(embedded) == 27
    skipped = {part for part, reason in reasons(first).items() if reason}
    assert skipped == {"norms.templates", *(f"emotion.{part}" for part in PARTS["emotion"])}
    assert "--model" in first["emotion"]["labels"]["reason"]


def test_an_interruption_loses_one_chunk_at_most(embedded, monkeypatch):
    texts = [f"text {n}" for n in range(25)]
    monkeypatch.setattr(embedding, "CHUNK", 10)

    def interrupted(self, chunk):
        if "text 15" in chunk:
            raise KeyboardInterrupt
        return words(chunk)

    with monkeypatch.context() as patch, pytest.raises(careb.Paused, match="10 of 25"):
        patch.setattr(embedding.Encoder, "__call__", interrupted)
        embedding.Embedder()(texts)
    assert (embedding.Embedder()(texts) == embedding.Embedder(words)(texts)).all()
    assert embedded == texts[10:]


def test_a_damaged_cache_and_a_failed_download_say_what_to_do(cli, forum, cache, monkeypatch, request):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "hf_hub_download", offline)
    result = cli("analyze", forum, "--text", "--nulls", 0)
    assert result.code == 1 and "--embedder FOLDER" in result.err
    request.getfixturevalue("embedded")
    cache.mkdir()
    (cache / "embeddings-fake.sqlite").write_text("not a database" * 20)
    result = cli("analyze", forum, "--text", "--nulls", 0)
    assert result.code == 2 and "CAREB_CACHE" in result.err


def test_the_judge_is_estimated_paused_resumed_and_its_failures_are_missing(forum, embedded):
    judge = ScriptedModel(fair)
    assert careb.analyze(forum, model=judge, **QUICK).estimate()["calls"] == 26 + 2
    assert not (judge.prompts or embedded or Path("runs").exists())
    with pytest.raises(careb.Paused, match="10 calls"):
        careb.analyze(forum, model=judge, max_calls=10, attempts=1, **QUICK).summary()
    result = careb.analyze(forum, model=judge, attempts=1, **QUICK)
    summary = result.summary()
    labels = summary["emotion"]["labels"]
    assert not any(reasons(summary).values())
    assert (labels["labels"], labels["failed"], labels["posts"]["missing"]) == ("model-labelled", 1, 1)
    assert labels["posts"]["conflict"] == 8 / 23
    assert pd.isna(result.table("labels").set_index("id").loc["p1", "conflict"])
    assert [summary["emotion"]["after_post"][key] for key in ("calm", "conflictual")] == [0, 1]
    assert summary["norms"]["templates"]["verdicts"] == {"garden": "template", "$coins$ 硬币": "no"}
    assert careb.analyze(forum, model=judge, max_calls=0, **QUICK).summary() == summary
    assert len(judge.prompts) == 28, "nothing is asked twice"


def test_a_judge_that_refuses_the_hostile_texts_gives_no_share_of_conflict(forum, embedded):
    def squeamish(prompt, answer):
        given = fair(prompt, answer)
        return "I would rather not." if isinstance(given, dict) and given.get("conflict") else given

    found = reasons(careb.analyze(forum, model=ScriptedModel(squeamish), attempts=1, **QUICK).summary())
    assert "over 10%" in found["emotion.labels"] and found["norms.templates"] is None


def test_a_judge_that_always_fails_leaves_the_rest(forum, embedded):
    found = reasons(careb.analyze(forum, model=ScriptedModel(lambda *_: "hm"), attempts=1, **QUICK).summary())
    assert "no usable answer" in found["emotion.labels"] and "no usable answer" in found["norms.templates"]
    assert found["intent.drift"] is None


@pytest.mark.filterwarnings("error")
def test_the_report_holds_every_table_and_figure(cli, forum, embedded, rough_figures):
    flags = ["--text", "--min-posts", 10, "--nulls", 9, "--label", "conflict=is_toxic", "--out", "out"]
    result = cli("analyze", forum, *flags)
    assert result.code == 0 and "Not run (templates): there is no judge" in result.out
    assert pd.read_csv("out/labels.csv")["conflict"].sum() == 24
    assert cli("report", "out", "--out", "again.html").code == 0
    for page in ("out/report.html", "again.html"):
        packed = max(re.findall(r"H4sI[\w+/=]+", Path(page).read_text(encoding="utf-8")), key=len)
        parts = json.loads(gzip.decompress(base64.b64decode(packed)))["document"]
        assert {"Structural priors", "Intent", "Norms", "Incentives", "Emotion"} <= {part["title"] for part in parts}
        assert sum("png" in part for part in parts) == 5


@pytest.mark.parametrize("name", ["echo-chamber", "peer-feed"])
def test_a_run_beside_a_log(cli, forum, embedded, name):
    scenario = careb.load_scenario(name, rounds=5, **({"size": 20} if name == "echo-chamber" else {}))
    events = careb.run(scenario, out="run.careb", progress=False).table("events")
    flags = ["--text", "--nulls", 0, "--days", 2, "--min-posts", 10, "--beside", forum, "--label", "conflict=is_toxic"]
    found, kinds = cli("analyze", "run.careb", *flags, "--json").json, events["kind"].value_counts()
    assert (found["summary"]["posts"], found["summary"]["comments"]) == (kinds["post"], kinds.get("reply", 0))
    assert not any(reasons(found)[part] for part in ("intent.alignment", "intent.drift", "norms.clusters"))
    assert found["beside"]["emotion"]["after_post"]["change"] == pytest.approx(1)
    assert re.search(rf"posts +{kinds['post']} +24\n", cli("analyze", "run.careb", *flags).out)
    if name == "peer-feed":
        votes = pd.DataFrame(events.query("kind == 'vote'")["data"].tolist()).groupby("parent")["value"].sum()
        best = careb.analyze("run.careb", **QUICK).table("rewards")
        assert len(best) and best["score"].tolist() == votes[best["id"]].tolist()


class Chat(careb.World):
    """Ann tells both others one thing. Bo answers her, and Cy speaks to Bo before he has spoken."""

    rude: bool = False

    def round(self, society):
        yield []
        said = [("Ann", "Bo", "garden beans"), ("Ann", "Cy", "garden beans"), ("Cy", "Bo", "coins")]
        for actor, target, quote in [*said, ("Bo", "Ann", "you fool" if self.rude else "garden"), ("Cy", None, "")]:
            society.emit(careb.Event(actor, "say", "spoke", target=target, quote=quote))


def chat():
    agents = [careb.Agent(name, persona="garden beans and soil") for name in ("Ann", "Bo", "Cy")]
    return careb.Scenario("chat", world=Chat(), agents=agents, rounds=2)


def test_the_quotes_of_any_world_are_its_texts():
    result = careb.analyze(careb.run(chat(), progress=False), embedder=words, **QUICK)
    once = [["post", "Ann"], ["post", "Cy"], ["comment", "Bo"]]
    assert result.table("alignment")[["kind", "agent"]].to_numpy().tolist() == once * 2
    assert "summary" not in result.summary(), "talk is no platform"


def test_the_villages_speech_is_measured(hamlet):
    village = careb.run(hamlet, progress=False)
    speeches = village.table("events").query("kind == 'speech'")
    summary = careb.analyze(village, embedder=words, model=ScriptedModel(fair), **QUICK).summary()
    labels = summary["emotion"]["labels"]
    assert summary["text"]["texts"] == labels["posts"]["texts"] + labels["comments"]["texts"] == len(speeches) > 0
    assert "persona" in reasons(summary)["intent.alignment"], "the villagers have none"


def test_a_studys_speech_is_given_by_run_and_by_arm(cli, embedded):
    study = careb.Study(chat(), arms={"rude": chat().set(rude=True)}, seeds=2, metrics=["graph_density"])
    results = study.run(out="study", workers=1, progress=False)
    result = careb.analyze(results, model=ScriptedModel(fair), **QUICK)
    summary = result.summary()
    arms = [[arm[key] for key in ("arm", "runs", "texts", "conflict")] for arm in summary["arms"]]
    assert arms == [["baseline", 2, 12, 0], ["rude", 2, 12, pytest.approx(1 / 3)]]
    alone = careb.analyze(results.run("rude", 2), **QUICK).summary()["intent"]["alignment"]["mean"]
    assert result.table("runs").set_index(["arm", "seed"])["similarity"]["rude", 2] == pytest.approx(alone)
    assert (summary["agents"], "mass" in summary) == (12, False)
    assert re.search(r"rude +2 +12 ", cli("analyze", "study", "--text", "--nulls", 0).out)
    assert "Add --text" in cli("analyze", "study").err
    assert careb.analyze(results, model=ScriptedModel(fair), **QUICK | {"nulls": 19}).summary() == summary  # No p.


def test_comments_without_posts_are_measured(forum, embedded):
    found = reasons(careb.analyze(forum / "comments.csv", labels={"conflict": "is_toxic"}, **QUICK).summary())
    assert found["emotion.labels"] is None and "no post" in found["incentives.posting"]


def test_what_the_data_cannot_support_is_not_run(forum, embedded):
    summary = careb.analyze(careb.run(careb.load_scenario("dilemma", rounds=2), progress=False), **QUICK).summary()
    assert all("no posts" in reason for reason in reasons(summary).values())
    (forum / "agents.csv").unlink()
    result = careb.analyze(forum, text=True, nulls=0)
    found = reasons(result.summary())
    assert "persona" in found["intent.alignment"] and "the most is 12" in found["norms.clusters"]
    assert found["incentives.posting"] is None and not embedded
    with pytest.raises(careb.InputError, match="persona"):
        result.plot("intent")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--sample 0.5", "Add --text"),
        ("--text --sample 10", "share above 0"),
        ("--text --days 1", "from 2 up"),
        ("--text --embedder nowhere", "tokenizer.json"),
        ("--text --label conflict=is_toxik", "Did you mean"),
        ("--text --label conflict=text", "use true, false"),
        ("--text --label anger=is_toxic", "Unknown label"),
        ("--text --model rules", "language model"),
        ("--text --model openai:x --fallback rules", "missing, and counted"),
    ],
)
def test_bad_options(cli, forum, flags, message):
    result = cli("analyze", forum, *flags.split())
    assert result.code == 2 and message in result.err


def test_relative_seconds_are_not_drawn_as_dates():
    Path("contacts.txt").write_text("".join(f"{3600 * t} {t % 5} {t % 3 + 5}\n" for t in range(20)))
    panels = careb.analyze("contacts.txt", bin="2h", nulls=0).plot().axes
    assert panels[0].get_title() == "Hour 0" and panels[-1].get_xlabel() == "Hour"
