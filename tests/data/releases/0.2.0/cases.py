"""What careb 0.2.0 was told to store. See ../make_stored.py."""

RELEASE = "0.2.0"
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
}
