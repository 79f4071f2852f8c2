"""How long `careb fit` takes, and how well the public-goods player predicts people whom it has not seen.

python -m tests.benchmarks.fitting whole DIR             all the games, in one process
python -m tests.benchmarks.fitting scaling DIR           five games, and ten times as many
python -m tests.benchmarks.fitting rivals DIR [SEEDS]    beside boosted trees and ridge regression
python -m tests.benchmarks.fitting modules DIR           what each module adds, after refitting without it

DIR is a folder of public-goods games. Designs named alike up to a hyphen are twins, and are held out together.
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import careb
from careb.core.seeds import seed_for
from careb.engine.rehearsal import play
from careb.stats.groups import ratio_of_sums
from careb.validation.fitting import Fitter
from careb.validation.moves import by_decision, scored_moves
from careb.validation.search import with_values
from tests.benchmarks.validation import copied

FOLDS = range(5)
MODULES = ("empathy", "ethics", "identity", "bdi")
METRICS = ["contribution", "efficiency"]


def read_games(folder):
    games = pd.read_csv(folder / "games.csv", dtype={"game": str}).merge(pd.read_csv(folder / "designs.csv"))
    games["twins"] = games["design"].str.split("-").str[0] if games["design"].nunique() >= 10 else games["game"]
    order = sorted(set(games["twins"]), key=seed_for)
    games["fold"] = games["twins"].map({twins: place % len(FOLDS) for place, twins in enumerate(order)})
    return games


def cross_validate(folder, games, without=(), starts=None):
    """The settings of each fold, and the scores of the decisions that it left out. No start has seen those."""
    fitter = Fitter("public-goods", folder, None, {}, without, (), seed=1)
    search, found, scores = fitter.search(workers=1, progress=False), [], {}
    for fold in FOLDS:
        start = starts[fold] if starts else fitter.start
        left_out = games["fold"] == fold
        found.append(search.best(games["game"][~left_out], start, lambda share: None))
        scores |= search.scores(found[-1], games["game"][left_out])
    return found, by_decision(scored_moves(search.moves, scores))


def share_saved(worse, better):
    """How much lower the second scores are, in percent of the first, with an interval over games."""
    both = worse.merge(better, on=["game", "round", "player"]).groupby("game")
    sums = both[["score_x", "score_y"]].sum()
    saved = ratio_of_sums(sums["score_x"] - sums["score_y"], sums["score_x"], both.size())
    return "{:+.2%} ({:+.2%} to {:+.2%})".format(*saved)


def modules(folder):
    games = read_games(folder)
    settings, scores = cross_validate(folder, games)
    print(scores.groupby("step")["score"].mean().to_dict(), flush=True)
    for without in [*([name] for name in MODULES), MODULES]:
        _, other = cross_validate(folder, games, without, settings)
        saved = {step: share_saved(other[other["step"] == step], own) for step, own in scores.groupby("step")}
        print(" and ".join(without), saved, flush=True)


def boosted_trees(folder, games):
    """They learn the chance of giving at most k coins, from the design and the person's and the group's history."""
    keys, text = ["game", "round", "player"], {"game": str, "player": str, "target": str}
    moves = pd.read_csv(folder / "contribute.csv", dtype=text).merge(games.drop(columns=METRICS))
    got = pd.read_csv(folder / "sanction.csv", dtype=text).groupby(["game", "round", "target"])[["punish", "reward"]]
    moves = moves.merge(got.sum().rename_axis(keys).reset_index(), how="left").fillna(0)
    moves = moves.sort_values(["game", "player", "round"], ignore_index=True)
    given = moves["contribution"]
    moves["others"] = (moves.groupby(["game", "round"])["contribution"].transform("sum") - given) / (
        moves["group_size"] - 1
    )
    person = moves.groupby(["game", "player"])
    known = moves.drop(columns=["game", "player", "design", "twins", "fold", "contribution", "others"])
    known = known.drop(columns=["punish", "reward"]).assign(returns=moves["multiplier"] / moves["group_size"])
    known["left"] = (moves["rounds"] - moves["round"]).where(moves["horizon_known"])
    for name, lags in {"contribution": 3, "others": 2, "punish": 1, "reward": 1}.items():
        for lag in range(1, lags + 1):
            known[f"{name}_{lag}"] = person[name].shift(lag)
        known[f"{name}_mean"] = (person[name].cumsum() - moves[name]) / (moves["round"] - 1).replace(0, np.nan)

    def rows(some, coins):
        return known[some].assign(coins=coins, above=known["contribution_1"][some] - coins).astype(float)

    endowment, rng = moves["endowment"].max(), np.random.default_rng(0)
    for fold in FOLDS:
        train, test = moves["fold"] != fold, moves["fold"] == fold
        draws = rng.integers(0, endowment, (3, train.sum()))
        trees = HistGradientBoostingClassifier(
            learning_rate=0.07, max_leaf_nodes=16, min_samples_leaf=200, early_stopping=False
        ).fit(pd.concat([rows(train, k) for k in draws]), np.concatenate([given[train] <= k for k in draws]))
        errors = [trees.predict_proba(rows(test, k))[:, 1] - (given[test] <= k) for k in range(endowment)]
        moves.loc[test, "score"] = np.mean(np.square(errors), axis=0)
    return moves[[*keys, "score"]]


def ridge(games, terms):
    """It learns from every game outside the fold, also from those without moves."""
    found = pd.DataFrame(0.0, games.index, METRICS)
    for fold in FOLDS:
        test = games["fold"] == fold
        model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 3, 20), alpha_per_target=True))
        found[test] = model.fit(terms[~test], games[METRICS][~test]).predict(terms[test])
    return found.groupby(games["design"]).mean()


def free_play(designs, settings, seed):
    """Twins share their seeds, which steadies the difference between them."""
    found = {}
    for name, design in designs.iterrows():
        scenario = careb.load_scenario("public-goods", **design.drop([*METRICS, "twins", "fold"]))
        rounds = play({1: with_values(scenario, settings[design["fold"]])}, seed_for(seed, design["twins"]))
        found[name] = pd.DataFrame(json.loads(row[-1]) for rows in rounds for row in rows.measures)[METRICS].mean()
    return pd.DataFrame(found).T


def rivals(folder, seeds=4):
    games = read_games(folder)
    settings, scores = cross_validate(folder, games)
    own, trees = scores[scores["step"] == "contribute"], boosted_trees(folder, games)
    print(f"next contribution: rules {own['score'].mean():.4f}, trees {trees['score'].mean():.4f}")
    print(f"  own last move {own['last_move'].mean():.4f}; rules below trees by {share_saved(trees, own)}", flush=True)

    plain = games.drop(columns=["game", "design", "twins", "fold", *METRICS]).astype(float)
    theorys = plain.assign(
        may_punish=plain["punish_impact"] > 0,
        may_reward=plain["reward_impact"] > 0,
        returns=np.log(plain["multiplier"] / plain["group_size"]),
        both=plain["opt_out"] * plain["all_or_nothing"],
    )
    people, designs = games.groupby("design")[METRICS].mean(), games.drop(columns="game").groupby("design").first()
    guesses = {"one mean": [people * 0 + people.mean()], "ridge": [ridge(games, plain)]}
    guesses |= {"ridge with the theory's terms": [ridge(games, theorys)], "rules": []}

    def effect(table):
        wide = table["efficiency"].groupby([designs["twins"], designs["punish_impact"] > 0]).mean().unstack()
        return (wide[True] - wide[False]).dropna()

    measures = {name: lambda table, name=name: table[name] for name in METRICS} | {"effect of punishment": effect}
    for seed in range(int(seeds)):
        guesses["rules"].append(free_play(designs, settings, seed))
        for name, measure in measures.items() if seed else ():
            squares = {who: _squared_errors(map(measure, some), measure(people)) for who, some in guesses.items()}
            gap = squares["rules"] - squares["ridge"]
            _, low, high = ratio_of_sums(gap, np.ones(len(gap)), np.ones(len(gap)))
            errors = {who: round(100 * float(some.mean()) ** 0.5, 1) for who, some in squares.items()}
            reach = [round(100 * max(0.0, float(squares["ridge"].mean()) + end) ** 0.5, 1) for end in (low, high)]
            print(
                f"{seed + 1} seeds, RMSE of {name} in points: {errors}; rules, paired with ridge: {reach}", flush=True
            )


def _squared_errors(samples, people):
    """Less the variance of the agents' own mean, so that it does not depend on the number of seeds."""
    table = pd.concat(samples, axis=1)
    return (table.mean(axis=1) - people) ** 2 - table.var(axis=1).fillna(0) / table.shape[1]


def scaling(folder):
    """The first small fit only loads the libraries."""
    seconds = []
    for times in (1, 1, 10):
        with tempfile.TemporaryDirectory() as part:
            copied(folder, part, 5, times)
            started = time.process_time()
            careb.fit("public-goods", part, workers=1, progress=False)
            seconds.append(time.process_time() - started)
    print(f"5 games: {seconds[1]:.1f} s; ten times as many: {seconds[2]:.1f} s; ratio {seconds[2] / seconds[1]:.1f}")


def whole(folder):
    """The target is 900 seconds on two cores, in 2 GB. One process's CPU time bounds that, even on a busy machine."""
    started = time.process_time()
    careb.fit("public-goods", folder, workers=1)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"all games: {time.process_time() - started:.0f} s of CPU, and {megabytes:.0f} MB")


if __name__ == "__main__":
    every = {benchmark.__name__: benchmark for benchmark in (whole, scaling, rivals, modules)}
    every[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
