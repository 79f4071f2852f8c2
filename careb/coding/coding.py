"""`code`, and the `Coding` that it returns."""

from collections.abc import Mapping
from copy import deepcopy
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from careb.coding import report
from careb.coding.classifier import classify
from careb.coding.codebook import TableSource, read_codebook, task_of
from careb.coding.coder import Coded, Coder, coder_for
from careb.coding.contrasts import StudyCodes
from careb.coding.embedding import Embedder, EmbedderChoice
from careb.coding.labels import FEWEST, Labels, check_random, read_labels, traits_of, write_sheet
from careb.coding.report import CodeShare, CodingSummary
from careb.coding.texts import Texts, read_texts, tidy
from careb.core.errors import InputError
from careb.engine.estimate import Counter, Estimate
from careb.formatting.documents import TextTable, html_document
from careb.llm.budget import LimitArguments, Limits
from careb.runs.codes import StoredCodes, codes_path
from careb.runs.export import write_file
from careb.runs.jobs import checked_seed
from careb.runs.progress import warn
from careb.runs.run import Run, catalogue_of
from careb.runs.usage import MAX_FAILURE_RATE
from careb.scenario.shipped import is_recording
from careb.stats.corrected import Corrected, agreement
from careb.stats.paired import Array
from careb.studies.results import Results
from careb.tables.cells import folded


class _Output(NamedTuple):
    """The coder's, with a row for each distinct text and a column for each code. NaN is a failure."""

    scores: Array
    guesses: Array
    coded: Coded | None = None


class Coding:
    """A codebook, applied to the texts of one source. `careb.code` makes it.

    The texts are coded when a result is first wanted. In a notebook it shows as tables.
    """

    def __init__(
        self, texts: Texts, codebook: dict[str, str], labels: Labels | None, coder: Coder | None, embed: Embedder
    ) -> None:
        self._texts, self._codebook, self._labels, self._coder, self._embed = texts, codebook, labels, coder, embed

    def sheet(self, path: str | Path, size: int = 400, seed: int = 1) -> int:
        """Draw a random sample of the texts, and write it as a sheet to be labelled. Nothing is coded.

        A text that was said many times is more likely to be drawn, and one label holds for all its copies.

        Args:
            path: A new file, whose name ends in .xlsx or .csv. It shows no arm, no speaker and no guess of the coder.
            size: How many distinct texts to draw. Those that have labels already come first, with their labels.
            seed: Fixes the draw.

        Returns:
            The number of texts in the sheet.
        """
        if not isinstance(size, Integral) or size < FEWEST:
            raise InputError(f"The size of the sheet is {size!r}. Give a whole number from {FEWEST} up.")
        path = Path(path).expanduser()
        return write_sheet(path, self._texts, self._codebook, int(size), checked_seed(seed), self._labels)

    def summary(self) -> CodingSummary:
        """Give everything as plain data, as `careb code --json` prints it.

        Returns:
            A dict, whose keys are also attributes. It lists the `codes`, and for a study the `arms` and `contrasts`.
        """
        return deepcopy(self._summary)

    def shares(self) -> pd.DataFrame:
        """Give a row for each code: its corrected `share` from `low` to `high`, its `raw_share`, `kappa` and `f1`."""
        return pd.DataFrame(self._summary.codes)

    def contrasts(self) -> pd.DataFrame:
        """Give a row for each of a study's contrasts in each code, with its corrected `mean` and its `verdict`."""
        if self._texts.study is None:
            raise InputError(f"{self._texts.name} is no study, so it has no contrasts. See .shares().")
        return pd.DataFrame(self._summary.contrasts)

    def table(self) -> pd.DataFrame:
        """Give every text with its codes, as `--out` writes them.

        Returns:
            A row for each utterance, with 0 or 1 for each code. `coded_by` is "label", "model" or "classifier"; or
            "failed", and then the codes are missing.
        """
        texts, (codes, coded_by) = self._texts, self._final
        taken = {*map(folded, self._codebook), "coded_by"}
        rows = texts.rows.rename(columns=lambda name: f"source_{name}" if folded(str(name)) in taken else name)
        found = pd.DataFrame(codes[texts.numbers], columns=list(self._codebook)).astype("Int64")
        return pd.concat([rows, found.assign(coded_by=coded_by[texts.numbers])], axis=1)

    def estimate(self, assume: Mapping[str, Any] | None = None) -> Estimate:
        """Find the calls, tokens and cost that are still to come, without calling anything.

        Args:
            assume: What the dry run assumes, as for `careb.estimate`.
        """
        counter = Counter(self._coder.session.limits if self._coder else None, assume)
        if self._coder:
            self._coder.count(task_of(self._codebook), self._cases, counter)
        return counter.estimate()

    @property
    def _cases(self) -> list[dict[str, str]]:
        return [{"Text": text} for text in self._texts.distinct]

    @cached_property
    def _output(self) -> _Output:
        codes, labels = list(self._codebook), self._labels
        if self._coder:
            coded = self._coder.code(task_of(self._codebook), self._cases)
            rows = [[code in one["codes"] if one else np.nan for code in codes] for one in coded.answers]
            found = _Output(guesses := np.array(rows, dtype=float), guesses, coded)
        elif labels is None:
            raise InputError("There is no coder. Give --model, or draw texts with --sheet FILE and give --labels FILE.")
        elif len(self._texts.distinct) < 3:
            raise InputError(f"{self._texts.name} has too few distinct texts to train a classifier. Give --model.")
        else:
            found = _Output(*classify(self._embed(self._texts.distinct), labels.values))
        if labels:
            traits = zip(codes, np.nan_to_num(found.scores).T, strict=True)
            check_random(labels, self._texts, {f"how often the coder finds {code}": one for code, one in traits})
        return found

    @cached_property
    def _final(self) -> tuple[Array, Array]:
        """For each distinct text, its codes and who gave them. A label outranks the coder."""
        codes = self._output.guesses
        coded_by = np.where(np.isnan(codes[:, 0]), "failed", "model" if self._coder else "classifier")
        if labels := self._labels:
            codes = np.where(np.isnan(labels.values), codes, labels.values >= 0.5)
            coded_by = np.where(labels.sample.labelled, "label", coded_by)
        return codes, coded_by

    @cached_property
    def _summary(self) -> CodingSummary:
        texts, labels, (scores, guesses, coded) = self._texts, self._labels, self._output
        failed = int(np.isnan(guesses[texts.numbers, 0]).sum())
        notes = list(texts.notes)
        if coded and not labels and failed > MAX_FAILURE_RATE * len(texts.rows):
            # A model is likeliest to refuse just the texts that have certain codes.
            notes.append(f"No share is given, since the model failed on over {MAX_FAILURE_RATE:.0%} of the texts.")
            guesses = np.full_like(guesses, np.nan)
        by_code = dict(zip(self._codebook, guesses.T, strict=True))
        corrected = {
            code: Corrected(labels.sample, scores[:, place], labels.values[:, place], labels.noise[:, place])
            for place, code in enumerate(self._codebook)
            if labels
        }
        study = StudyCodes(texts.study, texts, by_code, corrected) if texts.study else None
        found = CodingSummary(
            source=texts.name,
            texts=len(texts.rows),
            distinct=len(texts.distinct),
            labelled=int(labels.sample.labelled.sum()) if labels else 0,
            failed=failed,
            unit=texts.unit,
            model=self._coder.model.name if self._coder else None,
            served=coded.served if coded else [],
            calls=coded.calls if coded else 0,
            journal=str(coded.journal) if coded else None,
            embedder=(self._embed.describe() or {}).get("name"),
            codes=[self._share(code, one, corrected.get(code)) for code, one in by_code.items()],
            arms=list(study.arms()) if study else [],
            contrasts=study.contrasts() if study else [],
            notes=notes,
        )
        self._store(found)
        return found

    def _share(self, code: str, guesses: Array, corrected: Corrected | None) -> CodeShare:
        texts, coded = self._texts, ~np.isnan(guesses)
        raw = float(np.nanmean(guesses[texts.numbers])) if coded.any() else None
        if corrected is None or self._labels is None:
            return CodeShare(code=code, share=raw, low=None, high=None, raw_share=raw, labelled=0, kappa=None, f1=None)
        total = corrected.total(np.full(len(texts.rows), 1 / len(texts.rows)), texts.groups)
        share, low, high = np.clip([total.value, *total.interval()], 0, 1).tolist()
        labelled, labels = corrected.sample.labelled, self._labels.values[:, list(self._codebook).index(code)]
        kappa, f1 = agreement(guesses[labelled & coded], labels[labelled & coded])
        return CodeShare(
            code=code, share=share, low=low, high=high, raw_share=raw, labelled=int(labelled.sum()), kappa=kappa, f1=f1
        )

    def _store(self, found: CodingSummary) -> None:
        """Keep the method and each text's codes beside a run or a study. Its own files are left as they are."""
        texts, files = self._texts, dict[Path, StoredCodes]()
        run, study = texts.run, texts.study
        if run and run.path and not is_recording(run.path):
            files[run.path] = self._method(found, run.digest).model_copy(update={"codes": self._of_quotes(run)})
        elif study:
            files[study.path] = self._method(found, study.digest)
            for key, outcome in study.complete.items():
                path = study.path / key.file
                files[path] = StoredCodes(digest=outcome.digest or "", codes=self._of_quotes(Run(path)))
        try:
            for path, stored in files.items():
                write_file(codes_path(path), stored.model_dump_json().encode())
        except InputError:
            warn(f"{texts.name} is in a folder that cannot be written, so the codes are not kept with it.")

    def _method(self, found: CodingSummary, digest: str) -> StoredCodes:
        codebook = TextTable("Codebook", ["code", "definition"], [list(one) for one in self._codebook.items()])
        shown = [codebook, *report.tables(found)]
        prompt = self._coder.prompt(task_of(self._codebook), {"Text": "..."}) if self._coder else ""
        return StoredCodes(
            digest=digest,
            paragraphs=report.opening(found),
            tables=shown,
            prompt=prompt,
            arms=[*found.arms],
            contrasts=[{**row, "registered": False} for row in found.contrasts],
        )

    @cached_property
    def _named(self) -> dict[str, list[str]]:
        """By text, the names of its codes."""
        names = np.array(list(self._codebook))
        return {text: names[row == 1].tolist() for text, row in zip(self._texts.distinct, self._final[0], strict=True)}

    def _of_quotes(self, run: Run) -> dict[str, list[str]]:
        quotes = catalogue_of(run).tables.file.query("SELECT DISTINCT quote FROM events WHERE quote != ''")
        return {quote: codes for (quote,) in quotes if (codes := self._named.get(tidy(quote)))}

    def __repr__(self) -> str:
        return f"<Coding of {self._texts.name}: {len(self._texts.rows):,} texts, {len(self._codebook):,} codes>"

    def _repr_html_(self) -> str:
        if not (self._coder or self._labels):
            return html_document([repr(self)], [])
        return html_document(report.opening(self._summary), report.tables(self._summary))


def code(
    source: Run | Results | TableSource,
    codebook: TableSource | Mapping[str, str],
    *,
    labels: TableSource | None = None,
    model: Any = None,
    group: str | None = None,
    embedder: EmbedderChoice = None,
    journal: str | Path = "runs",
    progress: bool = True,
    **limits: Unpack[LimitArguments],
) -> Coding:
    """Apply a codebook to what was said, and correct the shares of its codes for the coder's errors.

    A text on which a model gives no usable reply has no codes. With no labels, no share is given if that befalls over
    a tenth of the texts. The latest coding of a run or a study is kept beside it, in files named `*codes.json`.

    Args:
        source: A run, a study, a log, or a table with a column `text`. Texts are cut at 20,000 characters.
        codebook: A table of `code` and `definition`, or a dict from codes to definitions.
        labels: A table of `text`, and 0 or 1 for each code. It must be a random sample, as `Coding.sheet` draws one.
        model: The coder: PROVIDER:NAME, a `Model`, or a langchain-core chat model. With none, a classifier is trained
            on the labels, which needs the `text` extra.
        group: For a table, the column that says which texts belong together. By default it is `run`, `conversation`,
            `dialogue` or `thread`, if there is one.
        embedder: For the classifier, the folder of an ONNX model, or a function from a list of texts to vectors.
        journal: The folder in which the model's replies are kept, so that none is paid for twice.
        progress: Whether to show progress bars.
        **limits: Limits on the model, such as `max_calls` and `max_cost`, as for `careb.run`.

    Returns:
        The `Coding`, which gives the sheet to be labelled, the shares, a study's contrasts and every text's codes.

    Raises:
        InputError: A table cannot be read, or the labels are not of a random sample of the source's texts.

    Example:
        >>> run = careb.run(careb.load_scenario("hamlet", rounds=2), progress=False)
        >>> everything = ScriptedModel(lambda prompt, answer: {"codes": ["plan"]})
        >>> code(run, {"plan": "It says what should be done."}, model=everything).summary().codes[0].raw_share
        1.0
    """
    coder = coder_for(model, journal, Limits(**limits), progress)
    if coder and embedder is not None:
        raise InputError("An embedder is for the classifier, which a model replaces. Give one or the other.")
    definitions, texts = read_codebook(codebook), read_texts(source, group)
    given = None if labels is None else read_labels(labels, texts, definitions)
    if given:
        check_random(given, texts, traits_of(texts))
    return Coding(texts, definitions, given, coder, Embedder(embedder, progress))
