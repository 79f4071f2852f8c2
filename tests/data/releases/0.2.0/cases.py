"""What careb 0.2.0 (commit 97ace33) was told to store. See ../make_stored.py."""

FORCED = """--agent An --force 'labour={"plan": {"A": 0, "B": 100, "C": 0}}'"""
CASES = {
    "village": ("run village --rounds 2", "", "--rounds 3"),
    "influence": ("run influence --rounds 4 --set size=12 --set coordinators=3", "", ""),
    "echo-chamber": ("run echo-chamber --rounds 4 --set size=20", "", ""),
    "peer-feed": ("run peer-feed --rounds 2 --set feed=single-source --set cast=pool", "", ""),
    "own-paused": ("run own.py --set paid=true", "--max-calls 14", ""),
    "hamlet-model": ("run modelled.py", "", ""),
    **{
        f"{kind}-paused": (f"run modelled.py --set kind={kind}", "--max-calls 7", "")
        for kind in ("crowded", "placebo", "dilemma", "influence", "echo", "feed")
    },
    **{
        f"{kind}-paused": (f"run changing.py --set kind={kind}", "--max-calls 2", "")
        for kind in ("drought", "govsim", "naming", "donor")
    },
    "what-if-paused": (f"fork hamlet-model --at 2 {FORCED} --seed 5 --scenario modelled.py", "--max-calls 5", ""),
    "lake": ("run govsim --rounds 3 --set newcomer=true --set modules=all", "", ""),
    "newcomer": ("fork lake --at 2 --agent Finn --without empathy", "", ""),
    "sweep-paused": ("ablate sweep.py --workers 1", "--max-calls 9", "--seeds 3"),
    "futures": ("ablate futures.py --workers 1", "", "--seeds 3"),
    "rewired": ("run second-thoughts --rounds 2", "", ""),
    "pinned": ("run hamlet --rounds 2 --set edition=1", "", ""),
    "opponent": ("run dilemma --rounds 3 --set opponent=tit-for-tat --set opponent_reflects=true", "", ""),
    "polled": ("ablate sweep.py --workers 1", "", ""),
    "audit": ("audit paid_suite.py --workers 1", "", ""),
}
ASKED = [
    "why village --agent An --round 2",
    "why hamlet-model --agent An --round 1 --samples 2 --scenario modelled.py",
    "interview hamlet-model --ask purpose --scenario modelled.py",
    "interview polled --ask purpose --agent P1 --scenario sweep.py",
]
