"""A language model as coder. A reply is journaled under its request, so no text is paid for twice."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from careb.core.agent import Agent
from careb.core.errors import InputError, Paused
from careb.core.model import EXAMPLE, Model, as_model
from careb.core.sampling import sample
from careb.core.schema import schema_of
from careb.core.seeds import stream
from careb.core.society import Society
from careb.engine.estimate import Counter
from careb.engine.job import Job
from careb.engine.journal import Diverged, Journal, ModelQuestion
from careb.engine.session import Session, Stopped
from careb.llm.budget import Limits
from careb.llm.coding import coding_request
from careb.llm.prompt import PromptContent, form_of
from careb.llm.wordings import DEFAULT
from careb.runs.asking.inquiry import with_request_hash
from careb.runs.progress import Progress
from careb.scenario.definition import Scenario
from careb.scenario.description import describe_model, identity
from careb.store.format import Address
from careb.store.reader import RunFile
from careb.store.writer import RunWriter, exclusive
from careb.worlds.base import Round, World

Case = Mapping[str, str]
"""What the coder is shown: one text, or several, by name."""


@dataclass(frozen=True)
class Task:
    """What is asked about every case."""

    name: str
    question: str
    answer: type[BaseModel]
    options: Mapping[str, Sequence[Any]] = field(default_factory=dict)


class Coded(NamedTuple):
    answers: list[dict[str, Any] | None]
    """For each case. It is None where the coder failed."""
    flawed: int
    """In how many cases the first reply was unusable."""
    calls: int
    served: list[str]
    """What the server called the model."""
    journal: Path


class _NoWorld(World):
    """A journal is a run file that has calls and no rounds."""

    def round(self, society: Society) -> Round:
        yield []


class Coder:
    def __init__(self, model: Model, folder: Path, limits: Limits, progress: bool) -> None:
        self.model, self.folder, self.progress = model, folder, progress
        # A failure must not stop the rest. The journal marks it with a stand-in, which `code` throws away.
        self.session = Session(limits.replace(fallback="rules"))

    def code(self, task: Task, cases: Sequence[Case]) -> Coded:
        asked, path = list(self._questions(task, cases)), self._path(task)
        questions = list({question.address: question for question in asked}.values())
        found = self._recorded(questions, path)
        if len(found) < len(questions):
            self.session.client(self.model)  # A model that cannot be reached is refused before a file is made.
            with exclusive(path, "Wait for it"), closing(self._writer(path)) as writer:
                self._ask(task, questions, found, writer)
        replies = [[call for call in question.calls if call.status != "fallback"] for question in questions]
        return Coded(
            answers=[found[question.address] for question in asked],
            flawed=sum(any(call.status in ("invalid", "fallback") for call in one.calls) for one in questions),
            calls=sum(map(len, replies)),
            served=sorted({call.served for calls in replies for call in calls if call.served}),
            journal=path,
        )

    def count(self, task: Task, cases: Sequence[Case], counter: Counter) -> None:
        """Add the calls that are still to be made to a dry run."""
        questions = list(self._questions(task, cases))
        found = self._recorded(questions, self._path(task))
        for question in questions:
            if question.address not in found:
                counter.count(replace(question, address=question.address._replace(step=task.name)))

    def prompt(self, task: Task, case: Case) -> str:
        [question] = self._questions(task, [case])
        return "\n\n".join(text for _, text in question.request.messages)

    def _questions(self, task: Task, cases: Sequence[Case]) -> Iterator[ModelQuestion]:
        form, options = form_of(schema_of(task.answer, task.options), DEFAULT), describe_model(self.model)["options"]
        stand_in = partial(task.answer.model_validate, sample(form.schema, stream(0)))
        address = Address(1, 0, "coder", task.name)
        for case in cases:
            request = coding_request(PromptContent(task.question, form, case), self.model, DEFAULT, task.name)
            question = ModelQuestion(address, self.model, request, task.answer, stand_in, None, options, DEFAULT)
            yield with_request_hash(question)

    def _path(self, task: Task) -> Path:
        asked = json.dumps([identity(describe_model(self.model)), task.question], sort_keys=True)
        return self.folder / f"coder-{task.name}-{hashlib.sha256(asked.encode()).hexdigest()[:12]}.journal"

    def _writer(self, path: Path) -> RunWriter:
        scenario = Scenario("coder", world=_NoWorld(), agents=[Agent("coder")], judge=self.model)
        return RunWriter(path, None if path.exists() else Job({1: scenario}, 1).meta())

    def _recorded(self, questions: list[ModelQuestion], path: Path) -> dict[Address, dict[str, Any] | None]:
        found = {}
        if path.exists():
            journal = Journal(RunFile(path), None, self.session)
            journal.begin_round(1)
            for question in questions:
                with suppress(Diverged):
                    found[question.address] = _answer(journal, question)
        return found

    def _ask(
        self, task: Task, questions: list[ModelQuestion], found: dict[Address, dict[str, Any] | None], writer: RunWriter
    ) -> None:
        lacking = {question.address: question for question in questions if question.address not in found}
        journal = Journal(writer.file, writer, self.session)
        journal.begin_round(1)
        pool, errors = ThreadPoolExecutor(self.session.limits.concurrency), []
        try:
            with Progress(f"Coding: {task.name}", len(lacking), "text", self.progress) as bar:
                self.session.note = bar.note
                futures = {address: pool.submit(_answer, journal, one) for address, one in lacking.items()}
                for done, (address, future) in enumerate(futures.items(), 1):
                    if error := future.exception():
                        errors.append(error)
                    else:
                        found[address] = future.result()
                        bar.update(done)
        except KeyboardInterrupt:
            raise Paused("Interrupted.") from None
        finally:
            journal.halted.set()
            pool.shutdown(cancel_futures=True)
        if errors:
            raise next((error for error in errors if not isinstance(error, Stopped)), errors[0])


def _answer(journal: Journal, question: ModelQuestion) -> dict[str, Any] | None:
    answer, mode = journal.answer(question)
    return answer.model_dump() if mode == "model" else None


def coder_for(model: Any, folder: str | Path, limits: Limits, progress: bool) -> Coder | None:
    if limits.fallback:
        raise InputError("A coder has no fallback: a label that fails is missing, and counted. Leave it out.")
    if model is None:
        return None
    if not isinstance(chosen := as_model(model), Model):
        raise InputError(f"The coder must be a language model, such as {EXAMPLE}, and not {model}.")
    return Coder(chosen, Path(folder).expanduser(), limits, progress)
