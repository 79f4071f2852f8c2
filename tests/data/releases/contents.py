"""What a stored run or study holds, in brief, read through the documented interface."""

import hashlib
import json

import careb

RECORDED = ("agents", "turnover", "events", "ties", "steps", "calls", "interviews", "explanations", "inquiry_calls")
MEASURED = ("agent_rounds", "rounds", "pairs", "network", "usage")
"""A later release may correct or add a measure, so only their rows are counted."""


def brief(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:8]


def of_run(run, columns):
    """`columns` holds, by table, those that were there when it was first read. Others are left out."""
    found = {"status": run.status, "digest": run.digest[:8]}
    for name in RECORDED:
        table = run.table(name)
        known = columns.setdefault(name, list(table)) if len(table) else []
        cells = table[[column for column in known if column in table]].astype(object)
        found[name] = f"{len(table)} {brief(cells.where(cells.notna(), None).to_dict('list'))}"
    found |= {name: len(run.table(name)) for name in MEASURED}
    steps = [step for agent in run.agents for step in (run.trace(agent) if run.rounds else ())]
    told = [[step.step, step.input, step.output, [(call.prompt, call.reply) for call in step.calls]] for step in steps]
    return found | {"traces": f"{len(steps)} {brief(told)}"}


def contents(path, columns):
    if not path.is_dir():
        return of_run(careb.Run(path), columns)
    results = careb.Results(path)
    runs = [of_run(careb.Run(file), columns) for file in sorted(path.glob("runs/*.careb"))]
    return {"status": results.status, "runs": f"{len(runs)} {brief(runs)}", "contrasts": len(results.contrasts())}
