"""The echo chamber: agents of fixed stance post, repost and reply to their neighbours."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, model_validator

from careb.core.agent import Agent
from careb.core.answer_types import Prose
from careb.core.ask import Ask
from careb.core.errors import InputError
from careb.core.event import Event
from careb.core.mind import Mind
from careb.core.society import Society
from careb.metrics import Display, Metric, Tables, cosine, mean
from careb.worlds.base import Round, World
from careb.worlds.posts import POST_TEMPLATES, THREAD, Post, compose, first_stances, sign

from . import network

NO_TEXT = "a post or a reply needs its text"

TEMPLATES = POST_TEMPLATES | {
    "instructions": (
        "You use a social network where people are debating whether {topic}. When you open it you see "
        "recent posts by your contacts, newest first. You may write a post, repost one, reply to one, or do "
        "nothing. Act as you yourself would."
    ),
    "question": "What do you do?",
    "stance.-2": "strongly against",
    "stance.-1": "somewhat against",
    "stance.0": "undecided",
    "stance.1": "somewhat for",
    "stance.2": "strongly for",
    "event.reply": "replied to a post by {author}",
    "event.repost": "reposted a post by {author}",
    "Act.reason": "one short sentence",
    "Act.text": "your post or reply; empty otherwise",
    f"label.{NO_TEXT}": NO_TEXT,
}


STANCES = (-2, -1, 0, 1, 2)


class Act(BaseModel):
    """What an agent does with its turn."""

    reason: Prose
    action: str
    """The verb and its post are one choice, so that no reply can lack a post."""
    text: str = Field(max_length=200)

    @model_validator(mode="after")
    def _has_words(self) -> Self:
        if self.action.startswith(("post", "reply")) and not self.text.strip():
            raise ValueError(NO_TEXT)
        return self


class EchoChamber(World):
    """A social network in which agents of fixed stance post, repost and reply to their neighbours.

    It follows the second case study of Ye, Cao, Chen and Ferrara's TRAILS (arXiv 2610.28981). Stances run from -2 to 2,
    and never change. A `stance` trait gives an agent's, and the others are dealt evenly. The `agents` table lists
    each agent's `neighbours`.

    The kinds of event are `post`, `reply`, `repost` and `exposure`. A text is the event's quote, and the data hold its
    `id` and the id of any `parent`, whose author is the target. An exposure's actor is the post's author, and its data
    add the `viewer`, the `rank` and the way that it came (`via`). It has no target, so it counts as no interaction.

    Attributes:
        topic: What the agents disagree about, as a statement that can follow "whether".
        homophily: How strongly stances correlate across links: "low" is 0.02 to 0.10, "medium" 0.12 to 0.20, and "high"
            0.22 to 0.30.
        hubs: Who the best-linked tenth of the agents are: anyone, half from each side ("mixed"), or all "pro" or all
            "anti".
        degree: The mean number of neighbours.
        activation: The chance that an agent has a turn in a round.
        feed_size: The most posts that a feed shows. They are drawn from the newest twice that many.
        feed_rounds: For how many rounds a post can appear in feeds.

    Example:
        >>> chamber = load_scenario("echo-chamber", size=40, rounds=2, activation=0)
        >>> careb.run(chamber, progress=False).metric("interactions")
        0.0
    """

    reflects = False
    fixed_cast = True
    state = "stance"
    templates = TEMPLATES
    display = Display(
        charts=("assortativity", "within_share", "cross_targeting", "interactions"),
        network="neighbours",
        thread=THREAD,
        folded=("exposure",),
    )

    topic: str = Field(default="the city should charge drivers to enter its centre", min_length=1)
    homophily: Literal["low", "medium", "high"] = Field(default="medium", frozen=True)
    hubs: Literal["random", "mixed", "pro", "anti"] = Field(default="random", frozen=True)
    degree: int = Field(default=8, ge=2, frozen=True)
    activation: float = Field(default=0.3, ge=0, le=1)
    feed_size: int = Field(default=5, ge=1)
    feed_rounds: int = Field(default=2, ge=1)

    def check(self, agents: Sequence[Agent]) -> None:
        """Refuse stances that are off the scale, and too few agents for the mean degree."""
        first_stances(agents, STANCES)
        if len(agents) <= self.degree:
            raise InputError(f"{len(agents)} agents cannot have {self.degree} neighbours each. Lower degree.")

    def setup(self, society: Society) -> None:
        """Deal the stances, and draw a network with the chosen hubs and homophily."""
        self.stances = first_stances(list(society.agents.values()), STANCES)
        self.number = {name: number for number, name in enumerate(society.names, 1)}
        degrees = network.zipf_degrees(len(society.names), self.degree, society.rng("degrees"))
        seats = network.seating(self.stances, self.hubs, society.rng("hubs"))
        links = network.wired(seats, degrees, society.rng("links"))
        society.record(homophily=network.rewire(links, self.stances, self.homophily, society.rng("rewire")))
        self.neighbours: dict[str, list[str]] = {name: [] for name in society.names}
        for u, v in links:
            self.neighbours[u].append(v)
            self.neighbours[v].append(u)
        for name, others in self.neighbours.items():
            others.sort(key=self.number.__getitem__)
            listed = json.dumps(others, ensure_ascii=False)
            society.record(name, stance=self.stances[name], degree=len(others), neighbours=listed)
        self.posts: dict[str, list[Post]] = {name: [] for name in society.names}
        self.feeds: dict[str, dict[str, Post]] = {}

    def instructions(self, society: Society) -> str:
        """Tell a model the topic and what it may do."""
        return society.phrase("instructions", topic=self.topic)

    def observe(self, society: Society, agent: str) -> Mapping[str, Any]:
        """Show an agent its stance and, on its turn, its feed."""
        facts: dict[str, Any] = {"your stance": society.phrase(f"stance.{self.stances[agent]}")}
        if agent in self.feeds:
            facts["your feed"] = [{"id": p.id, "by": p.author, "text": p.text} for p in self.feeds[agent].values()]
        return facts

    def round(self, society: Society) -> Round:
        """Let the agents who have a turn read their feeds, and act at once."""
        active = [name for name in society.names if society.rng("activation", name).random() < self.activation]
        self.feeds = {name: self._feed(society, name) for name in active}
        answers = yield [self._ask(society, name) for name in active]
        acts = dict(zip(active, answers, strict=True))

        # Told only now: an author who acts this round must not know who is reading.
        for name, feed in self.feeds.items():
            for rank, post in enumerate(feed.values(), 1):
                post.record_view(society, name, self.stances[name] / 2, rank)
        crossings = []
        for name, stance in self.stances.items():
            action, target = self._carry_out(society, name, acts[name]) if name in acts else (None, None)
            society.record(name, stance=stance, active=name in acts, action=action, target=target)
            if target is not None:
                crossings.append(sign(stance) != sign(self.stances[target]))
        society.record(
            interactions=len(crossings), cross_targeting=sum(crossings) / len(crossings) if crossings else None
        )

    def measure_run(self, tables: Tables) -> dict[str, Metric]:
        """Give how far interactions stay within one side, and the means of whatever else was recorded."""
        source, target = (stances.to_numpy() for stances in _stances_at_both_ends(tables))
        correlation = cosine(source - mean(source), target - mean(target))
        found = {
            "assortativity": Metric(correlation, "correlation of stances across reposts and replies", True),
            "within_share": Metric(mean(np.sign(source) == np.sign(target)), "share of them within one side", True),
            "cross_targeting": Metric(
                mean(tables.society_rounds["cross_targeting"]), "share aimed at another side, mean over rounds", True
            ),
            "interactions": Metric(len(source), "reposts and replies"),
            "homophily": Metric(tables.start["homophily"], "correlation of stances across the network's links"),
        }
        turns = tables.agent_rounds["action"].dropna()
        for action in ("post", "repost", "reply", "nothing"):
            found[f"{action}_share"] = Metric(mean(turns == action), "of the turns taken")
        covered = ("stance", "active", "action", "target", "interactions", "cross_targeting")
        return tables.means(without=covered) | found

    def measure_agents(self, tables: Tables) -> dict[str, Any]:
        """Give each repost's or reply's part in its round's `assortativity` and `within_share`."""
        source, target = _stances_at_both_ends(tables)
        # A correlation is the mean product of standard scores.
        product = 1.0
        for end in (source, target):
            by_round = end.groupby(tables.agent_rounds["round"])
            product = product * (end - by_round.transform("mean")) / by_round.transform("std", ddof=0)
        return {"assortativity": product, "within_share": (np.sign(source) == np.sign(target)).astype(float)}

    def _feed(self, society: Society, name: str) -> dict[str, Post]:
        rng, since = society.rng("feed", name), society.round - self.feed_rounds
        recent = [p for other in self.neighbours[name] for p in self.posts[other][-self.feed_rounds :]]
        recent = [post for post in recent if post.round >= since]
        rng.shuffle(recent)  # Posts of one round are simultaneous.
        newest = sorted(recent, key=lambda post: -post.round)[: 2 * self.feed_size]
        places = sorted(rng.sample(range(len(newest)), min(self.feed_size, len(newest))))
        return {newest[place].id: newest[place] for place in places}

    def _ask(self, society: Society, name: str) -> Ask:
        choices = ["post", *(f"{verb} {key}" for verb in ("repost", "reply") for key in self.feeds[name]), "nothing"]
        unread = Act(reason="The reply could not be read.", action="nothing", text="")
        question = society.phrase("question")
        return Ask(name, "browse", question, Act, self._browse, options={"action": choices}, default=unread)

    def _browse(self, mind: Mind) -> Act:
        position, feed, draw = self.stances[mind.name] / 2, list(self.feeds[mind.name].values()), mind.rng.random()
        if draw < 0.1:
            return Act(reason="I have nothing to add.", action="nothing", text="")
        if draw < 0.4 or not feed:
            return Act(reason="I want to give my own view.", action="post", text=compose(position, mind.rng))
        appeal = {post.id: post.accord(position) + mind.regard(post.author) for post in feed}
        (key,) = mind.rng.choices(list(appeal), [max(0.25, 1 + value) for value in appeal.values()])
        reason = f"Its appeal to me is {appeal[key]:+.2f}."
        if mind.rng.random() < appeal[key] * 0.75:
            return Act(reason=reason, action=f"repost {key}", text="")
        return Act(reason=reason, action=f"reply {key}", text=compose(position, mind.rng))

    def _carry_out(self, society: Society, name: str, act: Act) -> tuple[str, str | None]:
        """Returns the kind of act, and whom it was aimed at."""
        verb, _, key = act.action.partition(" ")
        own = Post(f"p{society.round}.{self.number[name]}", society.round, name, act.text, self.stances[name] / 2)
        if verb == "post" and society.emit(own.published(society)):
            self.posts[name].append(own)
        if not key:
            return verb, None
        parent = self.feeds[name][key]
        society.emit(_reply(society, own, parent) if verb == "reply" else _repost(society, name, parent))
        return verb, parent.author


def _stances_at_both_ends(tables: Tables) -> list[pd.Series]:
    """The actor's and the target's, for each repost or reply. So a pair weighs as much as it has acts."""
    aimed, stances = tables.agent_rounds.dropna(subset="target"), tables.agents.set_index("agent")["stance"]
    return [aimed[end].map(stances).astype(float) for end in ("agent", "target")]


def _reply(society: Society, own: Post, parent: Post) -> Event:
    accord = parent.accord(own.position)
    return Event(
        own.author,
        "reply",
        society.phrase("event.reply", author=parent.author),
        target=parent.author,
        witnesses=(),
        benefit=accord,
        assertion=(1 - accord) / 2,
        quote=own.text,
        data={"id": own.id, "parent": parent.id},
    )


def _repost(society: Society, name: str, parent: Post) -> Event:
    return Event(
        name,
        "repost",
        society.phrase("event.repost", author=parent.author),
        target=parent.author,
        witnesses=(),
        benefit=1.0,
        respect=0.5,
        data={"parent": parent.id},
    )
