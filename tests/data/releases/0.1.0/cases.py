"""What careb 0.1.0 (commit 2e665f3) was told to store. See ../make_stored.py."""

FORMAL = "--set wording=formal --set history=table --set persona=table --set instructions=last"
CASES = {
    "village": ("run village --rounds 2", "", ""),
    "dilemma": ("run dilemma --rounds 4", "", ""),
    "influence": ("run influence --rounds 4 --set size=12 --set shock_round=2 --set biased=1", "", ""),
    "echo-chamber": ("run echo-chamber --rounds 4 --set size=20", "", ""),
    "peer-feed": ("run peer-feed --rounds 2 --set feed=single-source", "", ""),
    "commons": ("run commons --rounds 4", "", ""),
    "own": ("run own.py", "", ""),
    "own-paused": ("run own.py --set paid=true", "--max-calls 14", ""),
    "hamlet-model": ("run modelled.py", "", ""),
    "hamlet-paused": ("run modelled.py --seed 2", "--max-calls 47", ""),
    "formal": (f"run modelled.py --rounds 1 {FORMAL} --set option_order=shuffled", "", ""),
    **{
        f"{kind}-paused": (f"run modelled.py --set kind={kind}", "--max-calls 7", "")
        for kind in ("crowded", "scripted", "placebo", "dilemma", "influence", "echo", "feed")
    },
    "fork": ("fork own --at 3 --without empathy --set max_events=3 --scenario own.py", "", ""),
    "fork-paused": ("fork hamlet-model --at 2 --without ethics --scenario modelled.py", "--max-calls 5", ""),
    "study": ("ablate suite.py --workers 1", "", "--seeds 3"),
    "study-paused": ("ablate paid_suite.py --workers 1", "--max-calls 9", "--seeds 3"),
    "audit-paused": ("audit paid_suite.py --workers 1", "--max-calls 9", ""),
}
