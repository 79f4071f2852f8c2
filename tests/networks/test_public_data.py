import numpy as np
import pytest

import careb


def test_the_moltbook_sample(cli, public_data):
    found = cli("analyze", public_data / "moltbook" / "threads.tar.xz", "--bin", "6h", "--nulls", 0, "--json").json
    assert found["summary"] == {
        "agents": 5188,
        "posts": 8363,
        "comments": 70993,
        "communities": 522,
        "single_community_rate": 2846 / 5188,
        "template_title_rate": 566 / 8363,
        "reciprocity": 3571 / 41818,
        "self_reply_rate": 7369 / 70993,
        "zero_interaction_rate": 354 / 8363,
        "deep_thread_rate": 45 / 8363,
    }
    assert found["dropped"] == {}
    assert "score" in found["state"]
    mass = found["mass"]
    assert mass["graph"]["reciprocity"]["value"] == pytest.approx(3571 / 41818)
    assert all(mass[key]["bins"] >= 10 and mass[key]["tests"] for key in ("p1", "p2", "p3", "p4"))
    assert mass["p1"]["mean"]["hub"] > mass["p1"]["mean"]["mid"] > mass["p1"]["mean"]["periphery"]


def adjusted_rand(first, second):
    a, b = (np.equal.outer(labels, labels)[np.triu_indices(len(labels), 1)] for labels in (first, second))
    chance = a.mean() * b.mean()
    return ((a & b).mean() - chance) / ((a.mean() + b.mean()) / 2 - chance)


def test_workplace_communities_are_departments(public_data):
    folder = public_data / "workplace"
    analysis = careb.analyze(folder / "workplace_InVS15_tij.dat.gz", groups=folder / "workplace_InVS15_metadata.txt")
    agents = analysis.table("agents")
    assert (len(agents), agents["degree"].sum() / 2) == (217, 4274)
    communities, departments = agents["community"].to_numpy(int), agents["group"].factorize()[0]
    rng = np.random.default_rng(1)
    assert max(adjusted_rand(communities, rng.permutation(departments)) for _ in range(200)) < 0.05
    assert adjusted_rand(communities, departments) > 0.5
