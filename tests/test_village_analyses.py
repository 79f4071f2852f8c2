"""The paper's analyses, against least squares with dummies, cases worked on paper, and planted effects and nulls."""

import io
import shutil
import tarfile
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import careb
from careb import Agent, Scenario
from careb.cognition import Empathy, Ethics, Identity
from careb.worlds import Village
from careb.worlds.village.analyses import conduct, persistence
from careb.worlds.village.figures import density, surface
from careb.worlds.village.regression import regress
from tests.conftest import ROOT
from tests.test_pairs import Trust
from tests.test_village_metrics import result  # noqa: F401  The round that is worked out on paper.

FIGURES = [
    "match-by-utility",
    "proposals-by-group",
    "authority-over-time",
    "utility-by-group",
    "authority-by-closeness",
]


def analysed(**arms):
    return Village().measure_study(arms)


def means(table, *keys):
    return table.set_index(list(keys))["mean"].sort_index()


def ols(formula, table, continuous):
    known = table.dropna(subset=continuous).copy()
    known[continuous] = (known[continuous] - known[continuous].mean()) / known[continuous].std(ddof=0)
    return smf.ols(f"{formula} + C(round)", known).fit()


@pytest.fixture(scope="module")
def short():
    return careb.run(careb.load_scenario("village", rounds=8), progress=False)


@pytest.fixture(scope="module")
def of_short(short):
    return analysed(only=[short])


@pytest.mark.parametrize(
    ("model", "more"),
    [
        ("base", ""),
        ("+ conformity", "coordination"),
        ("+ proposals", "coordination proposal_intensity"),
        ("full", "coordination proposal_intensity communication"),
        ("interaction", "closeness_score:family"),
        ("interaction + behaviour", "closeness_score:family proposal_intensity communication"),
    ],
)
def test_each_model_of_authority_is_ols_with_dummies(short, of_short, model, more):
    table = short.table("agent_rounds").assign(family=lambda t: t["group"].notna() * 1.0)
    terms = ["cumulative_utility", "closeness_score", "family", *more.split()]
    fit = ols(f"authority ~ {' + '.join(terms)}", table, ["authority", *(t for t in terms if "family" not in t)])
    expected = {term.replace(":", " × "): fit.params[term] for term in terms}
    ours = means(of_short["authority"], "model", "term")[model].to_dict()
    assert ours == approx(expected | {"R squared": fit.rsquared, "observations": fit.nobs})


def test_the_metrics_beside_published_figures_are_the_papers_quantities(short, of_short):
    ours = means(of_short["authority"], "model", "term")
    assert short.metric("p5_paper_interaction") == approx(ours["interaction", "closeness_score × family"])
    assert short.metric("p5_paper_with_controls") == approx(ours["interaction + behaviour", "closeness_score × family"])
    assert short.metric("p4_paper_intensity") == approx(ours["interaction + behaviour", "proposal_intensity"])
    assert short.metric("p1_late_lock_in") == approx(short.table("agent_rounds").query("round > 3")["lock_in"].mean())


def test_the_atlas_slope_of_later_authority_is_ols_with_dummies(short):
    table = short.table("agent_rounds")
    for row in table.itertuples():
        own = table[table["agent"] == row.agent].set_index("round")
        others = table.query("round == @row.round and community == @row.community and agent != @row.agent")
        table.loc[row.Index, ["later", "past", "future", "kin"]] = [
            own["authority"].get(row.round + 1, np.nan),
            own["authority"].loc[row.round - 2 : row.round].mean(),
            own["utility"].loc[row.round + 1 : row.round + 3].mean(),
            (others["group"] == row.group).mean(),
        ]
    terms = ["adjustment", "past", "future", "kin", "match_community"]
    fit = ols(f"later ~ {' + '.join(terms)}", table, ["later", *terms])
    assert short.metric("atlas_later") == approx(fit.params["adjustment"])


@pytest.mark.parametrize("measure", ["evaluation", "verdict"])
@pytest.mark.parametrize(("model", "more"), [("paper", []), ("given the tie before", ["closeness_before"])])
def test_each_model_of_ties_is_ols_with_dummies(short, of_short, measure, model, more):
    pairs, group = short.table("pairs"), short.table("agents").set_index("agent")["group"].dropna()
    pairs["kin"] = (pairs["agent"].map(group) == pairs["other"].map(group)) * 1.0
    formula = " + ".join([f"closeness_after ~ {measure} * kin", *more])
    fit = ols(formula, pairs, ["closeness_after", measure, *more])
    ours = means(of_short["ties"], "measure", "model", "term")[measure, model]
    assert ours[[measure, "same_family", f"{measure} × same_family", "R squared"]].tolist() == approx(
        [*fit.params[[measure, "kin", f"{measure}:kin"]], fit.rsquared]
    )


def test_what_the_data_cannot_determine_is_missing():
    rng = np.random.default_rng(0)
    x, z, rounds = rng.normal(size=60), rng.normal(size=60), np.repeat([1, 2, 3], 20)
    terms = {"x": x, "z": z, "twin": 2 * z, "flat": np.ones(60), "time": rounds}
    slopes = regress(3 * x, terms, rounds).slopes
    assert slopes == approx({"x": 1, "z": np.nan, "twin": np.nan, "flat": np.nan, "time": np.nan}, nan_ok=True)
    assert np.isnan(
        [regress(np.ones(60), terms, rounds).r_squared, regress(x, {"t": rounds}, rounds).slopes["t"]]
    ).all()


class Moody(Empathy):
    """Rates at random or, if `partial`, by the tie that it already has."""

    partial: bool = False

    def rule(self, mind):
        felt = {o: mind.closeness(o) if self.partial else mind.rng.randint(1, 5) for o in mind.others()}
        rest = dict.fromkeys(("potency", "activity", "status", "power"), 3)
        ratings = {}
        for action, events in mind.actions().items():
            ratings[action] = rest | {"evaluation": min(5, felt[events[0].actor] + mind.rng.randint(0, 1))}
        return {"ratings": ratings}


class Fickle(Ethics):
    def rule(self, mind):
        verdicts = ["approbatory", "restorative", "repressive"]
        return {"judgments": {o: {"reason": "", "verdict": mind.rng.choice(verdicts)} for o in mind.others()}}


class Follows(Identity):
    what: str

    def rule(self, mind):
        def level(other):
            if self.what == "feeling":
                return mind.outputs["empathy"].ratings[f"{other}: labour"].evaluation
            if self.what == "verdict":
                return 5 if mind.outputs["ethics"].judgments[other].verdict == "approbatory" else 3
            return max(1, min(5, mind.closeness(other) + mind.rng.choice([-1, 0, 0, 0, 1])))

        return {"reason": "", "levels": {other: level(other) for other in mind.others()}}


def test_only_what_moves_ties_is_found_to():
    agents = [Agent("a" * size, group="F" if size <= 3 else None) for size in range(1, 9)]
    base = Scenario("ties", world=Village(sub_rounds=0, edge_slope=1, edge_noise=1), agents=agents, rounds=8)
    minds = {
        "feeling": [Moody(), Fickle(), Follows(what="feeling")],
        "verdict": [Moody(), Fickle(), Follows(what="verdict")],
        "chance": [Moody(partial=True), Fickle(), Follows(what="chance")],
        "no_identity": [Moody(), Fickle()],
        "no_empathy": [Fickle(), Trust(), Follows(what="verdict")],
    }
    seeds = dict.fromkeys(minds, (1, 2, 3)) | {"no_identity": (1,), "chance": (1, 2, 3, 4)}
    arms = {
        arm: [careb.run(base.replace(modules=modules), seed=seed, progress=False) for seed in seeds[arm]]
        for arm, modules in minds.items()
    }
    table = analysed(**arms)["ties"]
    slopes = table[table["measure"] == table["term"]].set_index(["model", "arm", "measure"]).sort_index()
    found = {key for key, row in slopes.loc["given the tie before"].iterrows() if row["low"] > 0.1}
    assert found == {("feeling", "evaluation"), ("verdict", "verdict"), ("no_empathy", "verdict")}
    # Feelings that merely echo the old tie pass the paper's model.
    assert slopes.loc[("paper", "chance", "evaluation"), "low"] > 0.5
    assert abs(slopes.loc[("given the tie before", "chance", "evaluation"), "mean"]) < 0.1
    absent = table.query("arm == 'no_identity' or (arm == 'no_empathy' and measure == 'evaluation')")
    assert len(absent) == 33 and absent["mean"].isna().all() and not absent["n"].any()
    assert slopes.loc[("paper", "no_empathy", "trust"), "n"] == 3


def test_a_round_worked_on_paper(result):  # noqa: F811
    found = analysed(only=[result])
    agents = found["agents"].set_index("agent")
    utility = result.table("agent_rounds").groupby("agent")["utility"].sum()
    # With its own plan, a makes three proposals a round, b and d two, and c one.
    assert agents["action_effectiveness"].tolist() == approx((utility / [3, 2, 1, 2]).tolist())
    assert result.metric("action_effectiveness") == approx((utility / [3, 2, 1, 2]).mean())
    assert agents["share_to_kin"].tolist() == approx([0.5, 0, np.nan, 0], nan_ok=True)
    assert agents["closeness_from_non_kin"].tolist() == approx([3, 3, 8 / 3, 3])
    assert result.table("agent_rounds")["closeness_received"][:4].tolist() == approx([10 / 3, 10 / 3, 8 / 3, 3])
    assert means(found["groups"], "measure", "group")["total_utility", "F"] == approx(utility[["a", "b"]].mean())

    bars, boxes = found["proposals-by-group"].axes
    routes = [label.get_text() for label in bars.get_xticklabels()]
    shares = {routes[round(bar.get_center()[0])]: bar.get_height() for bar in bars.patches}
    assert shares == dict.fromkeys(["F → F", "F → G", "F → unaligned", "unaligned → F"], 0.25)
    # The squared distances on those routes are 0, 0.5, 0 and 2.
    assert [box.get_path().vertices[0, 1] for box in boxes.patches] == approx([1, 1 / 1.5, 1, 1 / 3])


def test_each_community_counts_once_in_within_group_coordination(short):
    table = short.table("agent_rounds")
    size = table.groupby(["round", "community"])["agent"].transform("size")
    known = table["coordination"].notna()
    expected = np.average(table["coordination"][known], weights=1 / size[known])
    assert short.metric("within_group_coordination") == approx(expected) != short.metric("coordination")


def conduct_of(types, rounds):
    """Proposals, words, authority, closeness from outside, and whether its proposals go to kin."""
    kinds = [(3, 9, 0.5, 2, True), (3, 1, 0.5, 2, False), (1, 1, 0.9, 5, False), (1, 9, 0.5, 2, True), (0, 0, 0, 2, 0)]
    rows = [(number, agent, *kinds[kind]) for number in rounds for agent, kind in enumerate(types)]
    columns = ["proposal_intensity", "communication", "authority", "closeness_from_non_kin", "to_kin"]
    return pd.DataFrame(rows, columns=["round", "agent", *columns]).astype({"to_kin": bool})


def test_planted_roles_are_found_and_last():
    table = conduct_of(range(5), [1, 2, 3, 4])
    suggestions = table[table["proposal_intensity"] > 0]
    assert conduct(table, suggestions)["role"].tolist() == ["hawk", "none", "elder", "dove", "none"]
    assert persistence(table, suggestions) == approx({"hawk": 0.8, "dove": 0.8, "elder": 0.8, "none": 0.6})


def test_roles_that_are_dealt_anew_do_not_last_and_equals_have_none():
    rng, types = np.random.default_rng(0), np.arange(2000) % 5
    table = pd.concat([conduct_of(rng.permutation(types), [number]) for number in (1, 2)], ignore_index=True)
    assert list(persistence(table, table).values()) == approx([0] * 4, abs=0.05)
    alike = conduct_of([0] * 6, [1, 2])
    assert set(conduct(alike, alike)["role"]) == {"none"}


def test_a_published_figure_stands_only_beside_its_own_quantity(of_short, village):
    def beside(table, *keys):
        return set(table[table["published"] != ""].set_index(list(keys)).index)

    assert beside(of_short["ties"], "measure", "model") == {("evaluation", "paper")}
    assert beside(of_short["authority"], "model") == {"base", "interaction", "interaction + behaviour"}
    assert "communication" not in beside(of_short["authority"], "term")
    assert beside(of_short["groups"], "measure") == set()
    assert beside(analysed(only=[village])["groups"], "measure") == {"total_utility"}


def test_the_smoothers_keep_what_was_planted():
    x, y = density(np.array([0, 0, 0, 0.8]), 0, 1, 0.02)
    assert (y[x < 0.4].sum() / len(x), y.mean(), x[x > 0.4][y[x > 0.4].argmax()]) == approx((0.75, 1, 0.8), abs=0.005)
    agents = pd.DataFrame({"closeness_score": [2, 5], "closeness_received": [4, 1], "authority": [0.2, 0.9]})
    centres, heights = surface(agents)
    at = {level: np.abs(centres - level).argmin() for level in (1, 2, 4, 5)}
    assert [heights[at[4], at[2]], heights[at[1], at[5]], heights[at[2], at[4]]] == approx(
        [0.2, 0.9, np.nan], nan_ok=True
    )


def test_the_lines_of_match_by_utility_are_the_means_of_their_thirds(short, of_short):
    table = short.table("agent_rounds")
    before = table.pivot(index="round", columns="agent", values="utility").shift().round(9)
    table["poor"] = [before.rank(axis=1).loc[row.round, row.agent] < 6.5 for row in table.itertuples()]
    closeness = table["closeness_score"].round(9)
    chosen = table[table["poor"] & (closeness.rank() - 0.5 >= closeness.count() * 2 / 3) & (table["group"] == "F1")]
    solid = of_short["match-by-utility"].axes[0].lines[0]
    assert (solid.get_linestyle(), solid.get_ydata()[0]) == ("-", approx(chosen["match_community"].mean()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "agents",
    [[Agent("alone")], [Agent(f"={n}", group="_$x^$ 李") for n in "abc"], [Agent(n, group=n) for n in "abcdef"]],
    ids=["one agent", "awkward names", "many families"],
)
def test_any_village_can_be_drawn(agents):
    run = careb.run(Scenario("odd", world=Village(edge_slope=1), agents=agents, rounds=min(2, len(agents))))
    found = analysed(**{r"$\no$": [run]})
    for name in FIGURES:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some characters in the figures are drawn as boxes")
            found[name].savefig(picture := io.BytesIO(), format="png", dpi=30)
        assert picture.getvalue().startswith(b"\x89PNG")
    named = [text.get_text() for text in found["utility-by-group"].legends[0].get_texts()]
    assert named == [{1: "unaligned", 3: "_$x^$ 李", 6: "families"}[len(agents)]]


def test_a_subclass_that_drops_the_villages_columns_is_told_so(hamlet):
    class Bare(Village):
        def measure_agents(self, tables):
            return {}

    with pytest.raises(careb.InputError, match=r"super\(\).measure_agents"):
        analysed(only=[careb.run(hamlet.replace(world=Bare()))])


def test_one_command_exports_them_from_a_study_of_the_first_release(cli, rough_figures):
    with tarfile.open(ROOT / "tests" / "data" / "releases" / "0.1.0" / "stored.tar.xz") as archive:
        archive.extractall("old", filter="data")
    shutil.move("old/study", "study")
    files = cli("export", "study", "--out", "paper", "--json").json["files"]
    assert {f"paper/figure-{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")} < set(files)
    slopes = pd.read_csv("paper/table-ties.csv").query("model == 'paper' and term == 'evaluation'")
    assert slopes.set_index("arm")["mean"].notna().to_dict() == {"baseline": True, "no empathy": False}
