import random
from pathlib import Path

import pytest

LOTTERY = str(Path(__file__).with_name("lottery.py"))
SMALL = {
    "designs": "design,rounds,tips\nplain,2,False\ntipped,2,True\n",
    "games": "game,design,stake\n1,plain,2\n2,tipped,1.5\n",
    "bet": (
        "game,round,player,stake,side\n"
        "1,1,1,0,heads\n1,1,2,4,heads\n1,2,1,0,tails\n1,2,2,4,heads\n"
        "2,1,1,2,tails\n2,1,2,2,tails\n2,2,1,2,tails\n2,2,2,0,tails\n"
    ),
    "tip": "game,round,player,target,tip\n2,1,1,2,1\n",
}


def write(tables, folder="people"):
    Path(folder).mkdir(exist_ok=True)
    for name, text in tables.items():
        if text is not None:
            Path(folder, f"{name}.csv").write_text(text, encoding="utf-8")
    return folder


def made_up(games, rounds, bet=lambda rng, game, number: rng.randint(0, 4), seed=0, folder="people"):
    """Games of two people who toss a coin for their side. Both stakes of a round are the same draw."""
    rng, rows = random.Random(seed), ["game,round,player,stake,side"]
    for game in range(games):
        for number in range(1, rounds + 1):
            stake, side = bet(rng, game, number), rng.choice(["heads", "tails"])
            rows += [f"{game},{number},{player},{stake},{side}" for player in "AB"]
    tables = {
        "designs": f"design,rounds\nonly,{rounds}\n",
        "games": "\n".join(["game,design", *(f"{game},only" for game in range(games))]),
        "bet": "\n".join(rows),
    }
    return write(tables, folder)


@pytest.fixture
def small():
    return write(SMALL)
