"""Figures of runs and studies show the numbers of their tables."""

import numpy as np
import pytest
from scipy.stats import t

import careb
from careb import Agent, InputError, Study
from careb.metrics import Display
from tests.studies.conftest import no_figures  # noqa: F401
from tests.test_schedule import market
from tests.test_turnover import CHANGING, inn


def test_each_line_is_the_mean_of_its_group(village):
    table, panel = village.table("agent_rounds"), village.plot("utility", by="group").axes[0]
    assert [text.get_text() for text in panel.get_legend().get_texts()] == ["F1", "F2", "none"]
    assert panel.lines[2].get_ydata() == pytest.approx(table[table["group"].isna()].groupby("round")["utility"].mean())
    assert village.plot("utility").axes[0].lines[0].get_ydata() == pytest.approx(village.table("rounds")["utility"])
    assert village.plot("density")._repr_png_().startswith(b"\x89PNG")


def test_a_change_and_a_fork_are_marked():
    panel = careb.run(market().at(2, until=3, price=5)).fork(5).plot("price").axes[0]
    assert panel.lines[0].get_ydata().tolist() == [1, 5, 5, 1, 1, 1]
    assert [(text.get_text(), text.xy[0]) for text in panel.texts] == [("change", 1.5), ("fork", 4.5)]


def test_a_worlds_own_shock_and_each_of_several_forks_are_marked():
    shaken = careb.load_scenario("influence", rounds=8, biased=2, shock_round=3, shock_rounds=2)
    result = careb.run(shaken).fork(6, seed=2).fork(8, seed=3)
    panel = result.plot("spread").axes[0]
    assert [(text.get_text(), text.xy[0]) for text in panel.texts] == [("shock", 2.5), ("fork", 5.5), ("fork", 7.5)]
    assert not careb.run(careb.load_scenario("influence", rounds=3)).plot("spread").axes[0].texts


def test_the_network_holds_those_who_were_there_on_one_scale():
    result = careb.run(inn(*CHANGING))
    third, fourth = (result.plot_network(number, by="letters", links="events").axes[0] for number in (3, 4))
    assert [text.get_text() for text in fourth.texts] == ["A", "Dddd"]
    assert [len(panel.collections[0].get_segments()) for panel in (third, fourth)] == [3, 1]
    assert third.collections[2].get_clim() == fourth.collections[2].get_clim() == (1, 4)
    assert third.texts[0].xy == fourth.texts[0].xy


def test_no_two_groups_share_a_colour(village):
    [dots] = [one for one in village.plot_network(by="agent").axes[0].collections if len(one.get_offsets()) == 18]
    assert len({tuple(colour) for colour in dots.get_facecolors()}) == 18


def test_names_stay_text(hamlet):
    result = careb.run(hamlet.replace(agents=[Agent("$x^$", group="_$a_$"), Agent("Bo", traits={"age": 3})], rounds=1))
    for figure in (result.plot("utility", by="group"), result.plot_network(), result.plot_network(by="age")):
        assert figure._repr_png_()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda run: run.plot("utilty"), "Did you mean 'utility'"),
        (lambda run: run.plot("utility_gini"), "one number for the whole run"),
        (lambda run: run.plot("utility", by="clan"), "column to split by"),
        (lambda run: run.plot("density", by="group"), "of the whole society"),
        (lambda run: run.plot_network(31), "from 1 to 30"),
        (lambda run: run.plot_network(links="tie"), "Did you mean 'ties'"),
    ],
)
def test_mistakes_are_refused(village, draw, message):
    with pytest.raises(InputError, match=message):
        draw(village)


@pytest.mark.usefixtures("no_figures")
def test_a_studys_trajectories_take_seeds_as_samples(hamlet):
    hamlet = hamlet.set(modules=[], sub_rounds=1)
    arms = {"drought": hamlet.at(2, productivity=0)}
    results = Study(hamlet, arms=arms, metrics=["utility"], seeds=4).run("s", workers=1, progress=False)
    table = results.trajectories("output_A").set_index(["arm", "round"])
    first = np.array([results.run("baseline", seed).table("rounds")["output_A"][0] for seed in range(1, 5)])
    margin = t.ppf(0.975, 3) * first.std(ddof=1) / 2
    assert table.loc[("drought", 1), ["mean", "n"]].tolist() == pytest.approx([first.mean(), 4])
    assert table.loc[("drought", 1), "high"] == pytest.approx(first.mean() + margin)
    assert table.loc[("drought", 3), "mean"] == 0
    panel = results.plot("output_A").axes[0]
    assert [text.get_text() for text in panel.get_legend().get_texts()] == ["baseline", "drought"]
    assert [(text.get_text(), text.xy[0]) for text in panel.texts] == [("change", 1.5)]


class Storms(careb.World):
    display = Display(shock="storm")

    def round(self, society):
        society.record(storm=society.round == 2 or (society.round > 3 and society.rng("weather").random() < 0.3))
        yield []


@pytest.mark.usefixtures("no_figures")
def test_a_study_marks_only_the_shocks_that_all_runs_of_an_arm_had():
    scenario = careb.Scenario("storms", world=Storms(), agents=[Agent("An")], rounds=9, modules=[])
    results = Study(scenario, arms={"short": {"rounds": 1}}, metrics=["storm"], seeds=6).run("s", workers=1)
    assert results.table("rounds").query("round > 3")["storm"].any()
    assert [(text.get_text(), text.xy[0]) for text in results.plot("storm").axes[0].texts] == [("shock", 1.5)]
