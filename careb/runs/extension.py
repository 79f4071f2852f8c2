"""The job that gives a stored run more rounds."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from careb.core.errors import InputError
from careb.engine.job import Job
from careb.engine.replay import confirm_extensible
from careb.engine.session import Session
from careb.metrics.tables import Tables
from careb.runs.asking.inquiries import reconnected
from careb.runs.asking.inquiry import refuse_read_only
from careb.runs.jobs import Code
from careb.runs.progress import warn


def extended_job(
    tables: Tables, rounds: int, source: Code | None, out: str | Path | None, session: Session, **model: Any
) -> Job:
    """Where `out` is not the run's own file, the job is a new run that borrows all of this one's replies."""
    planned, parent = tables.scenario["rounds"], tables.meta.get("parent")
    if not hasattr(rounds, "__index__"):
        raise InputError(f"rounds is {rounds!r:.40}. Give the new length as a whole number, such as {planned + 10}.")
    if rounds < planned:
        raise InputError(f"The run has {planned} rounds already. Give its new length in all, such as {planned + 10}.")
    if parent and tables.rounds < parent["at"] - 1:
        raise InputError("The fork has not yet copied its parent's rounds. Finish it with the command that began it.")
    recorded, other = reconnected(tables, source, **model)
    if other is not None:
        raise InputError("That model did not make this run. Extend it with its own, or fork it to change the model.")
    stages = {start: scenario.replace(rounds=int(rounds)) for start, scenario in recorded.stages.items()}
    job = Job(stages, recorded.seed, origin=tables.meta.get("origin"), lineage=parent)
    own = tables.file.path
    if own is not None and out is not None and Path(out).exists() and own.samefile(out):
        refuse_read_only(tables.file, "grow")
        return job
    session.note = warn
    confirm_extensible(job, tables.file, session)
    return replace(job, lender=tables.file, lent_rounds=planned)
