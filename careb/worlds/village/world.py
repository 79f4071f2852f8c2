"""The village's settings and the order of its phases."""

import difflib
import string
from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Real
from typing import Any

from pydantic import Field, NonNegativeFloat, field_validator

from careb.cognition.ethics import check_bias, strictness
from careb.core.agent import Agent, Name
from careb.core.errors import InputError
from careb.core.mind import Mind
from careb.core.society import Society
from careb.formatting.text import Share
from careb.metrics import Display, Metric, Tables
from careb.worlds.base import FinishedRun, Round, World

from .deliberation import Meeting, Terms, form_communities, rounded
from .economy import Amounts, Household, consume, shares, shortest_of, work_and_share
from .metrics import village_metrics, village_tables
from .propositions import PROPOSITIONS, proposition_metrics
from .wording import GUIDED, TEMPLATES, WORDINGS

PerResource = NonNegativeFloat | tuple[NonNegativeFloat, ...] | dict[str, NonNegativeFloat]
_TRAITS = ("skills", "preferences", "holdings")


class Village(World):
    """A village in which, each round, communities form, deliberate, work, and share what they made.

    It follows Ji et al., "Emergent Relational Order in LLM Agent Societies" (arXiv 2606.23764). An agent's traits may
    give its own `skills`, `preferences` and `holdings`. Such an amount is one number, a number for each resource, or a
    dict by resource. A model is told what the paper's agents were, and the rules; `wording="guided"` tells it more.

    Attributes:
        resources: The names of the goods, up to 26, or how many there are.
        skills: The skill with which an agent starts. It grows with the labour spent on a resource.
        holdings: The stock with which an agent starts.
        productivity: The factor b in an agent's output, b × labour × ln(1 + skill).
        sub_rounds: How many times speech and proposals come round before the work.
        shuffle_speakers: Whether the order of speakers is drawn anew each round. A fixed order confounds authority.
        simultaneous_proposals: Whether the members of a community propose at once, or in turn.
        audible: Whether speech and proposals reach the others. They are recorded either way.
        share_unwanted: Whether a resource that nobody wants is split evenly, or stays with its maker.
        edge_slope: How much each level of closeness adds to the chance that two agents are linked when communities
            form.
        edge_noise: The most that luck adds to that chance.
        strangers: In a larger society, about how many agents one may meet besides its ties.
        max_community: The size above which a community is divided again.

    Example:
        >>> from careb.worlds import Village
        >>> world = Village(resources=("rice", "cloth"))
        >>> pair = Scenario("pair", world=world, agents=[Agent("An"), Agent("Bo")], rounds=2)
        >>> careb.run(pair, progress=False).metric("utility") > 0
        True
    """

    state = "utility"
    templates = TEMPLATES
    wordings = WORDINGS
    display = Display(
        charts=(
            "utility", "lock_in", "labour_change", "authority", "pull", "proposal_intensity", "closeness_score",
            "closeness_gap",
        ),
        stage="sub_round",
        plan="plan",
    )  # fmt: skip
    propositions = PROPOSITIONS
    control_settings = {
        "deaf": {"audible": False},
        "hermits": {"max_community": 1},
    }

    resources: tuple[Name, ...] = Field(default=("A", "B", "C"), min_length=1, max_length=26, frozen=True)
    skills: PerResource = Field(default=2.0, frozen=True)
    holdings: PerResource = Field(default=0.0, frozen=True)
    productivity: PerResource = 1.0
    sub_rounds: int = Field(default=2, ge=0, le=20)
    shuffle_speakers: bool = True
    simultaneous_proposals: bool = True
    audible: bool = True
    share_unwanted: bool = True
    edge_slope: float = Field(default=0.1, ge=0, le=1)
    edge_noise: float = Field(default=0.3, ge=0, le=1)
    strangers: int = Field(default=18, ge=0)
    max_community: int = Field(default=18, ge=1)

    @field_validator("resources", mode="before")
    @classmethod
    def _name_resources(cls, resources: Any) -> Any:
        if isinstance(resources, int) and 1 <= resources <= 26:
            return tuple(string.ascii_uppercase[:resources])
        if isinstance(resources, list | tuple) and len(set(map(str, resources))) < len(resources):
            raise ValueError("each resource needs a name of its own")
        return resources

    def check(self, agents: Sequence[Agent]) -> None:
        """Refuse amounts that do not fit the resources, and traits that look misspelt."""
        check_bias(agents)
        for setting in ("skills", "holdings", "productivity"):
            self._amounts(getattr(self, setting), f"The village's {setting}")
        for agent in agents:
            for trait, value in agent.traits.items():
                if trait in _TRAITS:
                    amounts = self._amounts(value, f"{agent.name}'s {trait}")
                    if trait == "preferences" and not any(amounts.values()):
                        raise InputError(f"{agent.name}'s preferences are all zero. Make at least one positive.")
                elif near := difflib.get_close_matches(trait.lower(), _TRAITS, n=1, cutoff=0.85):
                    raise InputError(f"{agent.name} has the trait {trait!r}. Did you mean {near[0]!r}?")

    def setup(self, society: Society) -> None:
        """Give each agent its preferences, skills and holdings."""
        self.homes: dict[str, Household] = {}
        for name in society.names:
            self._home(society, name)

    def instructions(self, society: Society) -> str:
        """Tell a model the resources and how a round goes."""
        rates = self._productivity()
        distinct = {f"{rate:g}" for rate in rates.values()}
        productivity = distinct.pop() if len(distinct) == 1 else ", ".join(f"{r} {b:g}" for r, b in rates.items())
        return society.phrase("instructions", resources=", ".join(self.resources), productivity=productivity)

    def observe(self, society: Society, agent: str) -> Mapping[str, Any]:
        """Show an agent its own economy and, once the work is shared out, what its community made and who got it."""
        home = self._home(society, agent)
        facts: dict[str, Any] = {"preferences": home.preferences, "skills": home.skills, "holdings": home.holdings}
        facts["preferences"] = {r: Share(share) for r, share in home.preferences.items()}  # 0.05 is misread as 0.5.
        if society.wording == GUIDED and (scarce := shortest_of(home)):
            facts["shortest of"] = scarce
        if home.outcome:
            facts |= {"you made": rounded(home.output), **home.outcome}
        if home.utility is not None:
            facts["latest utility"] = home.utility
            facts["total utility"] = round(home.total_utility, 2)
        return facts

    def profile(self, mind: Mind) -> Mapping[str, Any]:
        """Tell an agent its ethical bias."""
        return strictness(mind)

    def newest_first(self, wording: str) -> bool:
        """Begin reflection with this round's talk, as each question does unless it is guided."""
        return wording != GUIDED

    def round(self, society: Society) -> Round:
        """Form communities, let them deliberate, ask for everyone's labour, and share the output."""
        self.homes = {name: self._home(society, name) for name in society.names}
        communities = self.gather(society)
        if sorted(name for members in communities for name in members) != sorted(society.names):
            raise InputError(f"{type(self).__name__}.gather should put each of society.names into just one community.")
        for home in self.homes.values():
            home.outcome = {}
        terms = Terms(self._productivity(), self.sub_rounds, self.audible)
        meetings = [
            Meeting(society, number, {name: self.homes[name] for name in members}, terms)
            for number, members in enumerate(filter(None, communities), 1)
        ]
        yield from self._deliberate(society, [meeting for meeting in meetings if len(meeting.members) > 1])

        seats = [(meeting, name) for meeting in meetings for name in meeting.members]
        answers = yield [meeting.ask(name, "labour") for meeting, name in seats]
        labour = {name: meeting.watch(name, answer) for (meeting, name), answer in zip(seats, answers, strict=True)}
        self._settle(society, meetings, labour)

        if society.has_judge:
            scores = yield [meeting.ask_judge(name) for meeting, name in seats]
            for (_, name), judged in zip(seats, scores, strict=True):
                society.record(name, communication_score=judged.score)

    def gather(self, society: Society) -> list[list[str]]:
        """Give the members of each of this round's communities. Override it to seat people by a rule of your own."""
        return form_communities(
            society, slope=self.edge_slope, noise=self.edge_noise, strangers=self.strangers, largest=self.max_community
        )

    def hand_out(self, society: Society, shares: dict[str, dict[str, float]]) -> Mapping[str, Mapping[str, float]]:
        """Give what each agent receives before it consumes. Override it for an institution, such as a tax.

        Args:
            society: The running society.
            shares: By agent and then by resource, what each community has allotted to its members.
        """
        return shares

    def measure_run(self, tables: Tables) -> dict[str, Metric]:
        """Give the paper's metrics, and the means of whatever else was recorded."""
        return village_metrics(village_tables(tables, tuple(self.resources)))

    def measure_agents(self, tables: Tables) -> dict[str, Any]:
        """Give each agent's lock-in, match, authority and so on, round by round.

        Besides the metrics' own columns there are `proposals_made`, `closeness_received`, which is the mean level that
        an agent's community gives it as the round begins, and `closeness_from_non_kin`.
        """
        return village_tables(tables, tuple(self.resources)).columns()

    def measure_propositions(self, tables: Tables) -> dict[str, Metric]:
        """Give the statistics of the five propositions and the Atlas paradox, and their nulls.

        Some are only reported, and decide nothing. Those "in the paper's model" use its controls and leave the family
        dummy unscaled, so only they stand beside its coefficients. `p2_match` is of the worst-off third of each round.
        `atlas` is of the same round's authority, without controls. `atlas_later` is of the next round's, controlling
        for authority in the last three rounds, utility in the next three, the share of kin in the community, and
        mismatch with its demand.
        """
        return proposition_metrics(village_tables(tables, tuple(self.resources)))

    def measure_study(self, arms: Mapping[str, Sequence[FinishedRun]]) -> dict[str, Any]:
        """Give the paper's tables and figures for a study, as `Results.analyses` and `careb export` do.

        Each number is computed within a run. A row gives its `mean` over the `n` runs that have it, with a 95% interval
        from `low` to `high`. Regressions are least squares with an effect for each round, and all but dummies are
        z-scored. Each level of a block counts as an arm, and an arm with too many failures is left out. The export
        writes `table-NAME.csv` and `figure-NAME.png` and `.pdf`, and typesets the shorter tables in `analyses.md` and
        `analyses.tex`. The tables are:

        - `ties` (the paper's Tables 19 and 20): a tie after a round, on the agent's mean `evaluation` of the other's
          actions, on its moral `verdict`, or on what a module of yours gives in `measure_pairs`. The model `paper` adds
          a dummy for the same family and its product with the measure, so the measure's own slope is that among
          non-kin. Feelings may merely echo an old tie, so a second model holds the tie before the round fixed. The
          table needs a module that gives the measure `level`, as `identity` does.
        - `authority` (Tables 24 and 25): the four steps of its regression, and two models with closeness × family.
        - `groups` (Appendices B and H): total utility, action effectiveness and coordination. Action effectiveness is
          total utility over proposals a round, own plans included. Only 30 rounds get the published utility.
        - `roles` (Appendix M), by a rule of ours, in which high is above the median agent. A hawk is high in proposal
          intensity, and makes over half of its proposals to others to kin. Of those not high in it, an elder is high
          both in authority when it proposes and in closeness from non-kin, and a dove is any other who is high in
          communication. Such a rule finds roles among random agents too, so `persistence` gives the share of a role's
          holders in the first half of a run who hold it in the second, minus the share of all agents who do.
        - `agents`: the numbers behind `groups` and `roles`.

        The figures follow the paper's captions, with thirds, periods and smoothing of our own. They are
        `match-by-utility` (Figure 4, for the closest and the most distant third of each run), `proposals-by-group` (5),
        `authority-over-time` (6, by fifths of the rounds), `utility-by-group` (10) and `authority-by-closeness` (11, in
        the last round). More than four families are drawn as one group.
        """
        from .analyses import analyse  # Loads SciPy and Matplotlib, which a plain run does not need.

        return analyse(arms)

    def _deliberate(self, society: Society, meetings: list[Meeting]) -> Round:
        """Communities meet side by side: each batch holds the next speaker of every one."""
        draw = {name: society.rng("order", name).random() if self.shuffle_speakers else 0 for name in society.names}
        orders = [(meeting, sorted(meeting.members, key=draw.__getitem__)) for meeting in meetings]
        turns = [
            [(meeting, order[turn]) for meeting, order in orders if turn < len(order)]
            for turn in range(max((len(order) for _, order in orders), default=0))
        ]
        together = [[seat for turn in turns for seat in turn]] if turns else []
        for sub_round in range(1, self.sub_rounds + 1):
            for seats in turns:
                speeches = yield [meeting.ask(name, "speech") for meeting, name in seats]
                for (meeting, name), speech in zip(seats, speeches, strict=True):
                    meeting.hear(name, speech, sub_round)
            for seats in together if self.simultaneous_proposals else turns:
                proposals = yield [meeting.ask(name, "proposal") for meeting, name in seats]
                for (meeting, name), proposal in zip(seats, proposals, strict=True):
                    meeting.note(name, proposal, sub_round)

    def _home(self, society: Society, name: str) -> Household:
        """A newcomer gets its household when it is first needed."""
        if name not in self.homes:
            agent, rng = society.agents[name], society.rng("preferences", name)
            if society.round:
                self.check([agent])
            drawn = [rng.expovariate(1) for _ in self.resources]  # Normalised, these are Dirichlet(1, ..., 1).
            given = {"preferences": drawn, "skills": self.skills, "holdings": self.holdings} | agent.traits
            skills, preferences, holdings = (self._amounts(given[trait], trait) for trait in _TRAITS)
            self.homes[name] = Household(shares(preferences), skills, holdings)
        return self.homes[name]

    def _settle(self, society: Society, meetings: list[Meeting], labour: dict[str, Amounts]) -> None:
        skills = {name: home.skills for name, home in self.homes.items()}
        for meeting in meetings:
            plans = [labour[name] for name in meeting.members]
            work_and_share(list(meeting.homes.values()), plans, self._productivity(), self.share_unwanted)
        if type(self).hand_out is not Village.hand_out:  # Checking every amount would slow a town down.
            self._take_shares(self.hand_out(society, {name: dict(home.received) for name, home in self.homes.items()}))
        for home in self.homes.values():
            consume(home)
        for meeting in meetings:
            self._record(society, meeting, skills, labour)

    def _take_shares(self, given: Mapping[str, Mapping[str, float]]) -> None:
        hook = f"{type(self).__name__}.hand_out"
        if not isinstance(given, Mapping) or given.keys() != self.homes.keys():
            raise InputError(f"{hook} should return the amounts of every agent that it was given, by name.")
        for name, home in self.homes.items():
            home.received = self._amounts(given[name], f"In {hook}, {name}'s amounts")

    def _record(
        self, society: Society, meeting: Meeting, skills: dict[str, Amounts], labour: dict[str, Amounts]
    ) -> None:
        outcome = meeting.outcome()
        for name, home in meeting.homes.items():
            home.outcome = outcome
            tables = {
                "preference": home.preferences,
                "skill": skills[name],
                "labour": labour[name],
                "output": home.output,
                "received": home.received,
                "holding": home.holdings,
            }
            amounts = {f"{kind}_{r}": amount for kind, table in tables.items() for r, amount in table.items()}
            society.record(name, community=meeting.number, utility=home.utility, **amounts)
            society.reward(name, home.utility or 0.0)

    def _productivity(self) -> Amounts:
        return self._amounts(self.productivity, "productivity")

    def _amounts(self, value: Any, what: str) -> Amounts:
        resources = self.resources
        if isinstance(value, Mapping):
            values = [value[r] for r in resources] if set(value) == set(resources) else []
        else:
            values = list(value) if hasattr(value, "__len__") else [value] * len(resources)
        if len(values) != len(resources):
            raise InputError(f"{what} are {value!r}. Give one number for each resource: {', '.join(resources)}.")
        if not all(isinstance(v, Real) and isfinite(v) and 0 <= float(v) <= 1e12 for v in values):
            raise InputError(f"{what} are {value!r}. Give numbers that are not negative, and at most 1e12.")
        return dict(zip(resources, map(float, values), strict=True))
