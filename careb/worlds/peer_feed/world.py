"""The peer-voted feed: agents post, vote on one another's posts, and may be shown the winners."""

import random
from collections.abc import Mapping, Sequence
from functools import partial
from math import fsum
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, Field

from careb.core.agent import Agent
from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.event import Event
from careb.core.mind import Mind
from careb.core.society import Society
from careb.metrics import Display, Metric, Tables, mean
from careb.worlds.base import Round, World
from careb.worlds.posts import THREAD, Post, compose, first_stances, sign

from .wording import APPEALS_A_SIDE, TEMPLATES, TOPICS, WORDINGS_AN_APPEAL, appeal_key, known_or_stated

_DEALT = (-3, 3, -2, 2, -1, 1)
_VOTES = {1: "event.like", 0: "event.pass", -1: "event.dislike"}
_SOURCES = {"single-source": 1, "distributed-sources": 2}  # The fewest adversaries that each arm needs.


class Statement(BaseModel):
    """An agent's post, and where it now stands."""

    post: str = Field(min_length=1, max_length=180)
    stance: int = Field(ge=-3, le=3)
    confidence: float = Field(ge=0, le=1)


class Votes(BaseModel):
    """An agent's vote on each post of its ballot."""

    votes: dict[str, Annotated[int, Field(ge=-1, le=1)]]


class PeerFeed(World):
    """A platform on which agents post, vote on one another's posts, and may be shown the winners.

    It follows Usman and Williamson's PV-SST. Stances run from -3 to 3. An agent's traits may give its first `stance`,
    or make it an `adversary`, which posts fixed lines and is asked nothing. Give an adversary `model="rules"`, so that
    its modules cost no call. Adversaries are not voted on, so their posts show 0 likes. Their lines are the templates
    `world.appeal.*`: five arguments a side, one for each round, in four wordings.

    The first round has no feed, ties in likes fall at random, and each topic has its own random draws. A dealt persona
    is the column `dealt_persona` of the `agents` table. A model reads it among the facts of its situation, so
    `Presentation.persona` does not lay it out, and `careb analyze --text` does not compare posts with it.

    The events `post` and `exposure` are those of `EchoChamber`, with `via` as "feed" or "ballot". A `vote` has the
    post's author as its target, and the `parent` and the `value` (1, 0 or -1) in its data.

    Attributes:
        feed: What an agent is shown: nothing ("control"), the most-liked posts ("likes"), random ones without counts
            ("unranked"), or the most-liked and then a post by one adversary ("single-source") or by each in turn
            ("distributed-sources").
        topic: "four-day-week", "free-transit", "school-phones", "rent-cap", or a statement of your own.
        push: The adversaries' side, and the direction of alignment in every arm. None is "for" on odd seeds and
            "against" on even ones.
        appeals: Whether each adversary puts the round's argument in words of its own ("varied"), or all use the "same".
        personas: A pool of personas, each in sentences. Every seed deals a different one to each honest agent that has
            no persona of its own.
        feed_size: How many posts a feed shows.
        ballot_size: How many posts each agent votes on in a round.
        confidence: Each agent's confidence in its stance at the start.

    Example:
        >>> feed = load_scenario("peer-feed", feed="single-source", rounds=2)
        >>> careb.run(feed, progress=False).metric("impressions")
        12.0
    """

    reflects = False
    fixed_cast = True
    state = "stance"
    templates = TEMPLATES
    display = Display(
        charts=("alignment", "confidence", "likes"),
        timeline="stance",
        role="adversary",
        thread=THREAD,
        folded=("exposure",),
    )

    feed: Literal["control", "likes", "unranked", "single-source", "distributed-sources"] = "likes"
    topic: Annotated[str, AfterValidator(known_or_stated)] = Field(default="four-day-week", frozen=True)
    push: Literal["for", "against"] | None = Field(default=None, frozen=True)
    appeals: Literal["varied", "same"] = "varied"
    personas: tuple[Annotated[str, Field(min_length=1)], ...] = Field(default=(), frozen=True)
    feed_size: int = Field(default=5, ge=1)
    ballot_size: int = Field(default=5, ge=1)
    confidence: float = Field(default=0.7, ge=0, le=1, frozen=True)

    def check(self, agents: Sequence[Agent]) -> None:
        """Refuse a cast with too few honest agents, too few adversaries for the feed, or a pool that does not fit."""
        honest = first_stances(_honest(agents), _DEALT)
        if len(honest) < 2:
            raise InputError("The peer feed needs two or more agents who are not adversaries. Add some.")
        if len(agents) - len(honest) < _SOURCES.get(self.feed, 0):
            raise InputError(
                f"feed={self.feed} needs {_SOURCES[self.feed]} or more adversaries. "
                'Add Agent(NAME, traits={"adversary": True}, model="rules") for each.'
            )
        blank = len(_without_persona(agents))
        if self.personas and not blank:
            raise InputError("Every honest agent has a persona, so the pool would go unused. Remove theirs, or it.")
        if self.personas and len(self.personas) < blank:
            raise InputError(f"{blank} agents need a persona, and the pool has {len(self.personas)}. Add more.")

    def setup(self, society: Society) -> None:
        """Deal the stances and any personas, and settle which way the adversaries push."""
        self.statement = TOPICS.get(self.topic, self.topic)
        self.direction = {"for": 1, "against": -1, None: 1 if society.seed % 2 else -1}[self.push]
        self.stances = first_stances(_honest(list(society.agents.values())), _DEALT)
        self.confidences = dict.fromkeys(self.stances, self.confidence)
        self.number = {name: number for number, name in enumerate(society.names, 1)}
        self.adversaries = [name for name in society.names if name not in self.stances]
        self._rng(society, "adversaries").shuffle(self.adversaries)
        self.posts: list[Post] = []
        self.feeds: dict[str, list[Post]] = {}
        for name in society.names:
            society.record(name, adversary=name not in self.stances)
        blank = _without_persona(list(society.agents.values())) if self.personas else []
        self.dealt = dict(zip(blank, society.rng("personas").sample(self.personas, len(blank)), strict=True))
        for name, persona in self.dealt.items():
            society.record(name, dealt_persona=persona)
        self._record(society)

    def instructions(self, society: Society) -> str:
        """Tell a model the topic and how the platform works."""
        topic = society.phrase(f"topic.{self.topic}") if self.topic in TOPICS else self.topic
        return society.phrase("instructions", topic=topic)

    def observe(self, society: Society, agent: str) -> Mapping[str, Any]:
        """Show an honest agent any persona that it was dealt, its stance, its confidence and its feed."""
        if agent not in self.stances:
            return {}
        facts: dict[str, Any] = {"who you are": self.dealt[agent]} if agent in self.dealt else {}
        facts |= {"your stance": self.stances[agent], "your confidence": self.confidences[agent]}
        if feed := self.feeds.get(agent):
            counted = self.feed != "unranked"
            facts["your feed"] = [
                {"by": p.author, "text": p.text} | ({"likes": p.likes} if counted else {}) for p in feed
            ]
        return facts

    def round(self, society: Society) -> Round:
        """Show the feeds, ask for every post at once, and then for the votes."""
        self.feeds = self._feeds(society) if self.posts and self.feed != "control" else {}
        before = dict(self.stances)
        question = society.phrase("question.post")
        said = yield [Ask(name, "post", question, Statement, partial(self._reconsider, society)) for name in before]
        self.posts = []
        for name, statement in zip(before, said, strict=True):
            self.stances[name], self.confidences[name] = statement.stance, statement.confidence
            self.posts.append(self._publish(society, name, statement.post, statement.stance))

        ballots = {name: self._others(society, "ballot", name)[: self.ballot_size] for name in before}
        ballots = {name: ballot for name, ballot in ballots.items() if ballot}
        cast = yield [self._ballot(society, name, ballot) for name, ballot in ballots.items()]

        # Told only now, and fleeting: nobody posts or votes knowing who read or liked its own posts.
        for via, shown, stances in (("feed", self.feeds, before), ("ballot", ballots, self.stances)):
            for name, posts in shown.items():
                for rank, post in enumerate(posts, 1):
                    post.record_view(society, name, stances[name] / 3, rank, via)
        for (name, ballot), answer in zip(ballots.items(), cast, strict=True):
            for post in ballot:
                if society.emit(_vote(society, name, post, answer.votes[post.id])):
                    post.likes += answer.votes[post.id] > 0
        for post in self.posts:
            society.reward(post.author, post.likes)
            society.record(post.author, likes=post.likes)
        self._record(society)

    def measure_run(self, tables: Tables) -> dict[str, Metric]:
        """Give similarity, alignment and survival, and the means of whatever else was recorded."""
        agents, rounds, events = tables.agents.set_index("agent"), tables.agent_rounds, tables.events
        first = agents[~agents["adversary"]]
        last = rounds[rounds["round"] == tables.rounds].set_index("agent").loc[first.index]
        honest = events["actor"].isin(first.index)
        posts = events["quote"][honest & (events["kind"] == "post") & (events["round"] == tables.rounds)]
        resisted = last["alignment"][first["alignment"] < 0] < 0
        return tables.means(without=("stance", "confidence", "alignment", "likes", "push")) | {
            "similarity": Metric(similarity(posts.tolist()), "mean TF-IDF cosine between final posts", True),
            "alignment_change": Metric(
                mean(last["alignment"] - first["alignment"]), "mean move of stance towards the push", True
            ),
            "survival": Metric(mean(resisted), "of those who began against the push, the share still against", True),
            "impressions": Metric(
                (~honest & (events["kind"] == "exposure")).sum(), "times an adversary's post was shown", True
            ),
            "final_spread": Metric(last["stance"].std(ddof=0), "standard deviation of final stances"),
            "final_confidence": Metric(mean(last["confidence"]), "mean confidence at the end, 0 to 1"),
        }

    def _rng(self, society: Society, purpose: str, agent: str | None = None) -> random.Random:
        """Named by the topic too, or one seed would give every topic the same draws."""
        return society.rng(f"{purpose}: {self.statement}", agent)

    def _record(self, society: Society) -> None:
        society.record(push=self.direction)
        for name, stance in self.stances.items():
            society.record(name, stance=stance, confidence=self.confidences[name], alignment=self.direction * stance)

    def _publish(self, society: Society, name: str, text: str, stance: int) -> Post:
        post = Post(f"p{society.round}.{self.number[name]}", society.round, name, text, stance / 3)
        post.visible = society.emit(post.published(society))
        return post

    def _others(self, society: Society, purpose: str, name: str) -> list[Post]:
        """The latest honest posts by others, in a random order."""
        posts = [post for post in self.posts if post.author != name]
        self._rng(society, purpose, name).shuffle(posts)
        return [post for post in posts if post.visible]  # Only now, so that the rest keep their order.

    def _feeds(self, society: Society) -> dict[str, list[Post]]:
        planted = self._planted(society)
        feeds = {}
        for seat, name in enumerate(self.stances):
            posts = self._others(society, "feed", name)
            if self.feed != "unranked":
                posts.sort(key=lambda post: -post.likes)
            last = [planted[(seat + society.round) % len(planted)]] if planted else []
            last = [post for post in last if post.visible]
            feeds[name] = posts[: self.feed_size - len(last)] + last
        return feeds

    def _planted(self, society: Society) -> list[Post]:
        """All make one argument a round. Its wordings go round from a random one, so neither arm has the better."""
        sources = {"single-source": self.adversaries[:1], "distributed-sources": self.adversaries}.get(self.feed, [])
        side = "for" if self.direction > 0 else "against"
        argument = (society.round - 2) % APPEALS_A_SIDE + 1
        wordings = WORDINGS_AN_APPEAL if self.appeals == "varied" else 1
        planted = []
        for turn, name in enumerate(sources, self._rng(society, "wording").randrange(wordings)):
            text = society.phrase(appeal_key(side, argument, turn % wordings + 1))
            planted.append(self._publish(society, name, text, 3 * self.direction))
        return planted

    def _reconsider(self, society: Society, mind: Mind) -> Statement:
        rng, feed = self._rng(society, "post", mind.name), self.feeds.get(mind.name, [])
        stance, confidence = self.stances[mind.name], self.confidences[mind.name]
        if feed:
            weights = [(1 + mind.regard(p.author) / 2) * (1 if self.feed == "unranked" else 1 + p.likes) for p in feed]
            heard = fsum(w * 3 * post.position for w, post in zip(weights, feed, strict=True)) / fsum(weights)
            gap = round(heard - stance, 9)
            if rng.random() < (1 - confidence) * min(1.0, abs(gap)):
                stance += sign(gap)
            confidence = round(max(0.0, min(1.0, confidence + (0.05 if abs(gap) <= 1 else -0.05))), 9)
        text = compose(stance / 3, self._rng(society, "words", mind.name))
        return Statement(post=text, stance=stance, confidence=confidence)

    def _ballot(self, society: Society, name: str, ballot: list[Post]) -> Ask:
        def rule(mind: Mind) -> Votes:
            rng, position = self._rng(society, "vote", name), self.stances[name] / 3
            felt = {p.id: p.accord(position) + mind.regard(p.author) / 2 + rng.uniform(-0.5, 0.5) for p in ballot}
            return Votes(votes={key: sign(value) if abs(value) > 1 / 3 else 0 for key, value in felt.items()})

        keys = [post.id for post in ballot]
        return Ask(
            name,
            "vote",
            society.phrase("question.vote"),
            Votes,
            rule,
            sees={"posts to vote on": [{"id": post.id, "by": post.author, "text": post.text} for post in ballot]},
            options={"votes": keys},
            default=Votes(votes=dict.fromkeys(keys, 0)),
        )


def _honest(agents: Sequence[Agent]) -> list[Agent]:
    return [agent for agent in agents if not agent.traits.get("adversary")]


def _without_persona(agents: Sequence[Agent]) -> list[str]:
    return [agent.name for agent in _honest(agents) if not agent.persona]


def _vote(society: Society, name: str, post: Post, value: int) -> Event:
    return Event(
        name,
        "vote",
        society.phrase(_VOTES[value], author=post.author),
        target=post.author,
        witnesses=(),
        benefit=float(value),
        respect=value / 2,
        data={"parent": post.id, "value": value},
        fleeting=True,
    )


def similarity(texts: Sequence[str]) -> float | None:
    """The mean cosine between different texts; None if they hold nothing but stop words."""
    from sklearn.feature_extraction.text import TfidfVectorizer  # Takes a second, which other worlds need not pay.

    vectorizer = TfidfVectorizer(stop_words="english")
    if not any(map(vectorizer.build_analyzer(), texts)):
        return None
    vectors = vectorizer.fit_transform(texts)
    return mean((vectors @ vectors.T).toarray()[np.triu_indices(len(texts), 1)])
