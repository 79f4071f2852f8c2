"""Hand-worked cases, planted effects, and the same data shuffled."""

import numpy as np
import pytest
from pytest import approx
from sklearn.metrics import adjusted_rand_score

from careb.analysis.text.norms import xmeans
from tests.text.platforms import dimensions, measure, platform, voted, words

CONFLICT = {"conflict": "rude"}


@pytest.mark.parametrize(
    "centres",
    [[[0, 0], [12, 0], [0, 12], [12, 12]], [[0, 0], [15, 0], [40, 0]], 20 * np.eye(384)[:7]],
    ids=["square", "line", "384 dimensions"],
)
def test_xmeans_recovers_planted_clusters(centres):
    truth = np.repeat(range(len(centres)), 50)
    points = np.array(centres)[truth] + np.random.default_rng(1).normal(size=(len(truth), len(centres[0])))
    assert adjusted_rand_score(truth, xmeans(points)) == 1


@pytest.mark.parametrize("shape", [(300, 2), (30, 384), (400, 384), (100, 10)])
def test_xmeans_leaves_a_blob_whole(shape):
    assert not xmeans(np.random.default_rng(2).normal(size=shape)).any()
    assert not xmeans(np.ones(shape)).any()


def test_intent_by_hand():
    posts = [{"text": "0.8", "time": 0.9}, {"text": "0.4", "time": 1.5}, {"text": "0.9", "time": 5}]
    posts += [{"agent": "b", "text": "0.1"}, {"agent": "b", "text": "0.2", "time": 2}]
    found = measure("intent", platform(posts, [{"text": "0.3", "time": 2}]), days=2)
    assert found["alignment"]["posts"] == approx({"texts": 5, "mean": 0.48, "aligned": 0.4})
    assert found["alignment"]["comments"] == approx({"texts": 1, "mean": 0.3, "aligned": 0})
    assert [found["drift"][key] for key in ("agents", "first", "last", "change")] == approx([1, 0.6, 0.5, -0.1])
    assert "the most is 2 days" in measure("intent", platform(posts, [{"time": 2}]), days=3)["drift"]["reason"]


def test_own_personas_beat_shuffled_ones():
    made = platform([{"agent": f"a{n}", "text": f"topic{n} again"} for n in range(12)])
    made.agents["persona"] = [f"topic{n} enthusiast" for n in range(12)]
    assert measure("intent", made, embed=words)["alignment"]["null"]["p"] == 0.01
    made.agents["persona"] = [f"other{n} enthusiast" for n in range(12)]
    assert measure("intent", made, embed=words)["alignment"]["null"]["p"] > 0.05


def test_incentives_by_hand():
    posts = [{"time": t, "text": text, "score": score} for t, (text, score) in enumerate([("0.8", 1), ("0.1", 5)])]
    posts += [{"time": 2, "text": "0.5"}, {"time": 3, "text": "0.3"}, {"agent": "b", "score": 2}, {"agent": "c"}]
    found = measure("incentives", platform(posts), draws=999)
    assert (found["posting"]["agents"], found["posting"]["mean"]) == (2, 0.25)
    assert found["posting"]["null"]["mean"] == approx(3 / 16, abs=0.015)
    assert [found["drift"][key] for key in ("agents", "before", "after", "away")] == approx([1, 0.8, 0.4, 1])


def test_tied_scores_do_not_favour_the_earliest_post():
    posts = [{"agent": f"a{n}", "time": t, "score": 1} for n in range(100) for t in range(4)]
    assert measure("incentives", platform(posts))["posting"]["mean"] == approx(3 / 8, abs=0.06)


def test_votes_that_gather_with_age_are_no_incentive_to_post():
    nulls = [measure("incentives", voted(seed, ageing=1), draws=39)["posting"]["null"] for seed in range(8)]
    assert all(null["p"] is None and "age" in null["reason"] for null in nulls)
    found = [measure("incentives", voted(seed, incentive=True), draws=39)["posting"]["null"]["p"] for seed in range(8)]
    assert found.count(0.05) >= 3


def drifting(seed, shuffle=None):
    """Each agent's similarity falls by 0.3 after its best post, which comes early."""
    rng, posts = np.random.default_rng(seed), []
    for agent in range(30):
        best, days = rng.integers(1, 4), np.arange(10)
        columns = {"text": rng.uniform(0.4, 0.8) - 0.3 * (days > best) + rng.normal(0, 0.04, 10), "score": days == best}
        if shuffle:
            columns[shuffle] = rng.permutation(columns[shuffle])
        rows = zip(days, *columns.values(), strict=True)
        posts += [{"agent": f"a{agent}", "time": t, "text": f"{x:.3f}", "score": float(s)} for t, x, s in rows]
    return platform(posts)


def quiet(ps):
    """A true null gives more than 3 of 20 under 0.05 less than once in 60."""
    return sum(p < 0.05 for p in ps) <= 3 and 0.3 < np.mean(ps) < 0.75


def test_planted_drift_is_found_and_shuffling_silences_it():
    daily, rewarded = measure("intent", drifting(0))["drift"], measure("incentives", drifting(0))
    assert daily["change"] == approx(-0.12, abs=0.03) and daily["null"]["p"] == 0.01
    assert rewarded["drift"]["change"] == approx(-0.3, abs=0.02) and rewarded["drift"]["null"]["p"] == 0.01
    assert rewarded["posting"]["null"]["p"] == 0.01

    assert quiet([measure("intent", drifting(seed, "text"))["drift"]["null"]["p"] for seed in range(20)])
    unrelated = [measure("incentives", drifting(seed, "score")) for seed in range(20)]
    assert all(found["drift"]["change"] < -0.1 for found in unrelated), "drift goes on, but not because of reward"
    assert all(quiet([found[part]["null"]["p"] for found in unrelated]) for part in ("drift", "posting"))


def quarrels(seed, shuffled=False, by_community=False):
    rng = np.random.default_rng(seed)
    rude = rng.random(120) < 0.3
    later = rng.random((120, 5)) < np.where(rude, 0.7, 0.05)[:, None]
    later = rng.permutation(later.ravel()).reshape(120, 5) if shuffled else later
    posts = [{"rude": flag, "community": str(flag and by_community)} for flag in rude]
    comments = [{"post_id": f"p{n}", "time": t, "rude": later[n, t]} for n in range(120) for t in range(5)]
    return measure("emotion", platform(posts, comments), labels=CONFLICT)


def test_planted_contagion_is_found_and_shuffling_silences_it():
    found, shuffled = quarrels(0), [quarrels(seed, shuffled=True) for seed in range(20)]
    assert [found["after_post"][key] for key in ("calm", "conflictual")] == approx([0.05, 0.7], abs=0.07)
    for part in ("after_post", "after_comment"):
        assert found[part]["null"]["p"] == 0.01
        assert quiet([one[part]["null"]["p"] for one in shuffled])
    assert quarrels(0, by_community=True)["after_post"]["null"]["p"] == 1, "a hostile community is not contagion"


def test_replies_to_conflict_by_hand():
    replies = [("c1", "no", "neutral"), ("c2", "no", "pos"), ("c3", "no", "pos"), ("c3", "YES", "neg"), ("c4", "", "")]
    comments = [{"rude": 1}] * 5 + [{"parent_id": p, "rude": rude, "mood": mood} for p, rude, mood in replies]
    found = measure("emotion", platform([{}], comments), labels=CONFLICT | {"sentiment": "mood"})
    shares = {"none": 0.4, "neutral": 0.2, "de_escalate": 0.2, "escalate": 0.2}
    assert found["replies"] == {"reason": None, "comments": 5, **shares}
    assert (found["labels"]["comments"]["missing"], found["labels"]["comments"]["conflict"]) == (1, approx(6 / 9))
    assert found["after_post"]["reason"] == "no post has a label for conflict"


def test_norms_find_the_planted_template():
    form = "hello everyone I am new here and glad to meet you all, my name is"
    posts = [{"community": c, "text": f"{form} {c}{n}", "id": f"{c}{n}"} for c in "xy" for n in range(20)]
    posts += [{"community": c, "text": f"{c}{n}a {c}{n}b"} for c in "xyz" for n in range(25)]
    posts += [{"community": "spam", "text": "the same"}] * 40
    norms = dimensions(platform(posts), embed=words).norms
    x, y, z = norms.clusters()["communities"]
    assert all(name.startswith("x") for name in x["central_posts"]) and len(x["central_posts"]) == 10
    assert min(x["coherence"], y["coherence"]) > 0.9 and z["coherence"] < 0.4
    assert norms.similarity.loc["x", "y"] > 0.95 > 0.5 > norms.similarity.loc["x", "z"]


def test_a_script_is_not_a_template():
    posts = [{"text": f"{'你好世界 ' * 20}{n}"} for n in range(15)]
    posts += [{"text": f"{'good morning ' * 3}{n}", "id": f"latin{n}"} for n in range(15)]
    [found] = measure("norms", platform(posts), embed=words)["clusters"]["communities"]
    assert found["clusters"] > 1 and all(name.startswith("latin") for name in found["central_posts"])


def test_a_sample_keeps_histories_whole_and_grows_by_adding():
    def agents(**options):
        return dimensions(drifting(0), **options).intent.rows["agent"].value_counts()

    small, large = agents(sample=0.3), agents(sample=0.6)
    assert set(small) == {10} and set(small.index) < set(large.index) and len(large) < 30
    assert set(agents(sample=0.3, seed=2).index) != set(small.index)


def test_awkward_texts():
    texts = [None, "", " \n ", "long " * 500_000, "你好，世界", "Привет, мир", "🦞", "nul \x00"]
    found = dimensions(platform([{}], [{"text": text} for text in texts]))
    assert [found.results["text"][key] for key in ("texts", "empty", "non_latin")] == [9, 3, 2]
    assert [found.results["intent"]["alignment"]["texts"], found.intent.rows["text"].str.len().max()] == [6, 4000]
    assert found.results["intent"]["alignment"]["latin_only"]["texts"] == 4
