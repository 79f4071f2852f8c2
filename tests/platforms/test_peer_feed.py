from collections import Counter
from math import log

import pytest

import careb
from careb import Agent, InputError, Scenario
from careb.testing import ScriptedModel
from careb.worlds import PeerFeed
from careb.worlds.peer_feed.world import similarity
from tests.words import words

FORUM = careb.load_scenario("peer-feed")
ADVERSARIES = {"Mira", "Nils", "Omar", "Priya"}
WORDING = FORUM.wording()
TOPICS = ("four-day-week", "free-transit", "school-phones", "rent-cap")
ASKED_TO_POST = WORDING["world.question.post"]


def events(result, kind):
    table = result.table("events")
    return list(table[table["kind"] == kind].itertuples())


def stances(scenario, seed=1):
    return careb.run(scenario, seed=seed).table("agent_rounds")["stance"].tolist()


@pytest.mark.parametrize(
    ("seed", "topic", "model"), list(zip((0, 7, 82, 9999), TOPICS, ["rules", "random"] * 2, strict=True))
)
def test_both_adversarial_arms_give_exactly_60_impressions(seed, topic, model):
    seen = []
    for feed, shares in (("single-source", [60]), ("distributed-sources", [15] * 4)):
        result = careb.run(FORUM.set(feed=feed, topic=topic, appeals="same"), seed=seed, model=model)
        texts = {post.data["id"]: post.quote for post in events(result, "post")}
        planted = [e for e in events(result, "exposure") if e.actor in ADVERSARIES]
        assert result.metric("impressions") == 60 and list(Counter(e.actor for e in planted).values()) == shares
        assert len({(e.actor, e.data["viewer"]) for e in planted}) == 12 * len(shares)
        assert {e.data["rank"] for e in planted} == {5}
        seen.append([(e.round, e.data["viewer"], texts[e.data["parent"]]) for e in planted])
    assert seen[0] == seen[1]


def appeals(scenario, seed=1):
    """By round, the template of each adversary's post."""
    keys, found = {text: key for key, text in scenario.wording().items()}, {}
    for post in events(careb.run(scenario, seed=seed), "post"):
        if post.actor in ADVERSARIES:
            found.setdefault(post.round, []).append(keys[post.quote].removeprefix("world.appeal."))
    return found


def test_four_sources_put_one_argument_in_four_ways_and_one_source_in_any_of_them():
    many = FORUM.set(feed="distributed-sources")
    assert {number: sorted(keys) for number, keys in appeals(many).items()} == {
        n + 1: [f"for.{n}", f"for.{n}.2", f"for.{n}.3", f"for.{n}.4"] for n in range(1, 6)
    }
    one = FORUM.set(feed="single-source", rounds=2, push="against", agents=FORUM.agents[10:])
    assert {key for seed in range(16) for key in appeals(one, seed)[2]} == {
        f"against.1{ending}" for ending in ("", ".2", ".3", ".4")
    }
    assert appeals(many.set(appeals="same", rounds=2)) == {2: ["for.1"] * 4}


def test_appeals_differ_fit_a_post_and_can_be_reworded():
    texts = [text for key, text in WORDING.items() if key.startswith("world.appeal.")]
    assert len(set(texts)) == 40 and max(map(len, texts)) <= 180
    model, reworded = ScriptedModel(), {"world.appeal.for.1.3": "Oui, sans doute."}
    careb.run(FORUM.set(reworded, feed="distributed-sources", rounds=2), model=model)
    assert sum("Oui, sans doute." in prompt and ASKED_TO_POST in prompt for prompt in model.prompts) == 3


def test_each_seed_deals_twelve_of_24_personas_alike_in_every_arm():
    pool = careb.load_scenario("peer-feed", cast="pool", rounds=1)

    def dealt(scenario, seed):
        return careb.run(scenario, seed=seed).table("agents")["dealt_persona"].dropna().tolist()

    casts = [dealt(pool, seed) for seed in range(10)]
    assert {len(set(cast)) for cast in casts} == {12} and len({p for cast in casts for p in cast}) == 24
    assert dealt(pool.set(feed="control", topic="rent-cap"), 3) == casts[3]
    assert len({cast[0] for cast in casts}) > 4  # A persona is not tied to a stance.


def test_a_model_reads_its_own_persona_alone_and_the_run_replays():
    pool, model = careb.load_scenario("peer-feed", cast="pool", rounds=2), ScriptedModel()
    own = pool.agents[0].replace(persona="You keep bees.")
    result = careb.run(pool.replace(agents=[own, *pool.agents[1:4]]), model=model, out="run.careb")
    for name, persona in result.table("agents")[["agent", "dealt_persona"]].to_numpy():
        read = [
            [p for p in pool.world.personas if p in text]
            for text in model.prompts
            if words("frame.name", name=name) in text
        ]
        assert read == [[] if name == "Amara" else [persona]] * 4
    assert careb.Run("run.careb").replay() == result.digest


@pytest.mark.parametrize(("feed", "fed"), [("control", 0), ("likes", 300), ("unranked", 300)])
def test_every_exposure_is_recorded_and_none_is_an_interaction(feed, fed):
    result = careb.run(FORUM.set(feed=feed))
    shown, table = events(result, "exposure"), result.table("events")
    assert Counter(e.data["via"] for e in shown) == Counter(feed=fed, ballot=360)
    assert result.metric("impressions") == 0 and all(e.actor != e.data["viewer"] for e in shown)
    assert table["kind"][table["target"].notna()].tolist() == ["vote"] * 360


@pytest.mark.parametrize(("feed", "ranked"), [("likes", True), ("unranked", False)])
def test_only_the_ranked_feed_is_last_rounds_most_liked(feed, ranked):
    result = careb.run(FORUM.set(feed=feed, rounds=2), model="random")
    likes = Counter(vote.data["parent"] for vote in events(result, "vote") if vote.data["value"] == 1)
    first = [post for post in events(result, "post") if post.round == 1]
    fed = [e.data for e in events(result, "exposure") if e.data["via"] == "feed"]
    matches = [
        [likes[e["parent"]] for e in fed if e["viewer"] == viewer]
        == sorted((likes[post.data["id"]] for post in first if post.actor != viewer), reverse=True)[:5]
        for viewer in (post.actor for post in first)
    ]
    assert sum(matches) == 12 if ranked else sum(matches) < 3


@pytest.mark.parametrize(("push", "change", "survival"), [("for", 7 / 6, 1 / 3), ("against", -7 / 6, 1)])
def test_measures_worked_by_hand(push, change, survival):
    def member(name, first, last, post):
        def policy(ask, mind):
            said = {"post": post if mind.round == 2 else "early words", "stance": last, "confidence": 0.5}
            return said if ask.phase == "post" else None

        return Agent(name, traits={"stance": first}, policy=policy)

    cast = [("a", -3, -1, "cats"), ("b", -2, 0, "the cats"), ("c", -1, 2, "Cats!"), ("d", 1, 1, "dogs")]
    cast += [("e", 2, 3, "dogs"), ("f", 3, 2, "and the")]
    agents = [*(member(*row) for row in cast), Agent("x", traits={"adversary": True})]
    result = careb.run(Scenario("hand", world=PeerFeed(feed="single-source", push=push), agents=agents, rounds=2))
    found = [result.metric(name) for name in ("alignment_change", "survival", "similarity", "impressions")]
    assert found == pytest.approx([change, survival, 4 / 15, 6])


def test_similarity_weighs_words_by_smoothed_idf():
    rare = 1 + log(3 / 2)
    assert similarity(["red bus", "red tram"]) == pytest.approx(1 / (1 + rare**2))
    assert similarity(["the", "and so"]) is None


def test_seeds_alternate_the_push():
    pushes = [careb.run(FORUM.set(rounds=1), seed=seed).table("rounds")["push"][0] for seed in (1, 2, 3, 4)]
    assert pushes == [1, -1, 1, -1]


def test_topics_are_not_copies_and_rules_are_blind_to_the_source():
    assert stances(FORUM) != stances(FORUM.set(topic="rent-cap"))
    assert stances(FORUM) == stances(FORUM.set(topic=WORDING["world.topic.four-day-week"]))
    assert stances(FORUM.set(feed="single-source")) == stances(FORUM.set(feed="distributed-sources"))
    assert stances(FORUM.set(feed="control")) == [-3, 3, -2, 2, -1, 1] * 12


def test_in_control_a_writer_sees_its_last_three_posts_and_nothing_of_others():
    model = ScriptedModel()
    careb.run(FORUM.set(feed="control", rounds=5, agents=FORUM.agents[:3]), model=model)
    last = [
        prompt for prompt in model.prompts if words("frame.name", name="Amara") in prompt and ASKED_TO_POST in prompt
    ][-1]
    assert last.count("Amara " + WORDING["world.event.post"]) == 3 and "Bruno" not in last and "Chloe" not in last


def test_adversaries_cost_no_call_even_with_modules():
    scenario = FORUM.set(feed="distributed-sources", rounds=2, modules="all", agents=FORUM.agents[10:])
    assert set(careb.run(scenario, model=ScriptedModel()).table("calls")["agent"]) == {"Keiko", "Luis"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"personas": ["You keep bees."]}, "would go unused"),
        ({"personas": ["You keep bees."], "agents": [Agent("a"), Agent("b")]}, "2 agents need a persona"),
        ({"topic": "rentcap"}, "Did you mean 'rent-cap'"),
        ({"agents": FORUM.agents[:13], "feed": "distributed-sources"}, "2 or more adversaries"),
        ({"agents": FORUM.agents[11:]}, "two or more agents"),
        ({"agents": [Agent("a", traits={"stance": 0.5})]}, "whole number from -3 to 3"),
    ],
)
def test_bad_settings(changes, message):
    with pytest.raises(InputError, match=message):
        FORUM.set(changes)
