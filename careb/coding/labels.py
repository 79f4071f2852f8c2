"""The sheet that a person labels, and the labels that come back."""

import hashlib
import io
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from careb.coding.codebook import TableSource, as_source
from careb.coding.texts import Texts, tidy
from careb.core.errors import InputError
from careb.runs.export import to_csv, write_new
from careb.stats.corrected import Sample, is_typical
from careb.stats.paired import Array
from careb.tables.cells import folded
from careb.tables.reading import Table, read_table

FEWEST = 20
_VALUES = dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "wahr", "vrai", "verdadero"), 1.0)
_VALUES |= dict.fromkeys(("0", "0.0", "0,0", "false", "no", "falsch", "faux", "falso"), 0.0)
_BY_CHANCE = 1e-6
"""How often one trait of a sample that is random may look as if it were not."""


class Labels(NamedTuple):
    """The arrays have a row for each distinct text, and a column for each code."""

    sample: Sample
    values: Array
    """The mean of a text's labels, or NaN."""
    noise: Array
    """The variance of that mean, where copies of a text were labelled differently."""


def text_id(text: str) -> str:
    """It begins with a letter, so that no spreadsheet takes it for a number."""
    return "t" + hashlib.sha256(text.encode()).hexdigest()[:12]


def write_sheet(
    path: Path, texts: Texts, codebook: Mapping[str, str], size: int, seed: int, done: Labels | None
) -> int:
    """Draw utterances until there are `size` distinct texts, and say how many there were.

    They stand in the order drawn, so the top rows are a random sample too. Those that are `done` come first.
    """
    order = pd.unique(np.random.default_rng(seed).permutation(texts.numbers))
    if done:
        order = order[np.argsort(~done.sample.labelled[order], kind="stable")]
        size = max(size, int(done.sample.labelled.sum()))
    drawn = [texts.distinct[number] for number in order[:size]]
    sheet = pd.DataFrame(done.values[order[:size]] if done else None, range(len(drawn)), list(codebook), dtype=float)
    sheet = sheet.round().astype("Int64")
    sheet.insert(0, "text", drawn)
    sheet["text_id"] = list(map(text_id, drawn))
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise InputError(f"The sheet is {path}. End its name with .xlsx or .csv.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels. Give --sheet another name.")
    # Without its mark, Excel does not read a file as UTF-8.
    write_new(path, _workbook(sheet, codebook) if path.suffix.lower() == ".xlsx" else b"\xef\xbb\xbf" + to_csv(sheet))
    return len(drawn)


def _workbook(sheet: pd.DataFrame, codebook: Mapping[str, str]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment

    book = Workbook()
    labels, definitions = book.active, book.create_sheet("codebook")
    labels.title, labels.freeze_panes = "labels", "B2"
    cells = sheet.astype(object).where(sheet.notna(), None).to_numpy().tolist()
    for page, rows in ((labels, [list(sheet), *cells]), (definitions, [("code", "definition"), *codebook.items()])):
        for row in rows:
            page.append([_for_xml(cell) for cell in row])
        for cell in (cell for row in page.iter_rows() for cell in row if isinstance(cell.value, str)):
            cell.data_type, cell.quotePrefix = "s", True  # Text, also if it begins with "=" or is edited.
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    labels.column_dimensions["A"].width = definitions.column_dimensions["B"].width = 80
    book.save(file := io.BytesIO())
    return file.getvalue()


def _for_xml(cell: Any) -> Any:
    return re.sub("[\ufffe\uffff]", "?", tidy(cell)) if isinstance(cell, str) else cell


def read_labels(source: TableSource, texts: Texts, codebook: Mapping[str, str]) -> Labels:
    table = read_table(as_source(source, "labels"), ["text"], [*codebook, "text_id"])
    if not table.has("text_id"):  # An empty text is left out of the source too.
        rows = table.rows.loc[[cell is not None for cell in table.cells(table.names.index("text"))]]
        table = replace(table, load=lambda: rows)
    values, numbers = _values(table, list(codebook)), _numbers(table, texts)
    filled = ~np.isnan(values).all(axis=1)
    last = np.flatnonzero(filled).max(initial=-1)
    for place, column in np.argwhere(np.isnan(values[: last + 1])):
        fix = "Write 0 or 1 for every code, and skip no row, since the rest would then be no random sample."
        raise table.error(table.rows.index[place], f"{list(codebook)[column]} is empty. {fix}")
    by_text = pd.DataFrame(values[filled]).groupby(numbers[filled])
    if by_text.ngroups < min(FEWEST, len(texts.distinct)):
        raise InputError(
            f"{table.name} has labels for {by_text.ngroups} texts. Label at least {FEWEST}, and better 400."
        )
    every = range(len(texts.distinct))
    sample = Sample(texts.numbers, np.isin(every, numbers[filled]))
    given = by_text.size().reindex(every, fill_value=1).to_numpy()
    noise = by_text.var().reindex(every).fillna(0).to_numpy() * (1 / given - 1 / sample.copies).clip(0)[:, None]
    return Labels(sample, by_text.mean().reindex(every).to_numpy(), noise)


def _values(table: Table, codes: list[str]) -> Array:
    known = ["text", "text_id", *map(folded, codes)]
    words = [list(map(_word, table.cells(place))) for place in range(len(table.names))]
    for heading, name, column in zip(table.headings, table.names, words, strict=True):
        if name not in known and any(column) and all(word in _VALUES for word in column if word):
            row = next(row for row, word in zip(table.rows.index, column, strict=True) if word)
            fix = "Add it to the codebook, or remove the column."
            raise table.error(row, f"there is a label for {heading!r:.60}, a code that the codebook lacks. {fix}")
    values = []
    for code in codes:
        if not table.has(folded(code)):
            raise InputError(f"{table.name} has no column for the code {code!r}. Add one, with 0 or 1 in each row.")
        table.column(code)  # Refuses two of one name.
        column = words[table.names.index(folded(code))]
        for row, word in zip(table.rows.index, column, strict=True):
            if word and word not in _VALUES:
                raise table.error(row, f"{code} is {word!r:.40}. Write 0 or 1.")
        values.append([_VALUES.get(word, np.nan) for word in column])
    return np.array(values).T


def _word(cell: Any) -> str:
    return "" if cell is None else unicodedata.normalize("NFKC", str(cell)).casefold()


def _numbers(table: Table, texts: Texts) -> Array:
    """The text of each row. Its id finds one that a spreadsheet has made into a date, or saved in another encoding."""
    places = {text: number for number, text in enumerate(texts.distinct)}
    cells = table.cells(table.names.index("text"))
    ids = table.cells(table.names.index("text_id")) if table.has("text_id") else [None] * len(cells)
    by_id = {text_id(text): number for text, number in places.items()} if any(ids) else {}
    numbers = []
    for row, cell, name in zip(table.rows.index, cells, ids, strict=True):
        text = tidy("" if cell is None else str(cell))
        number = by_id.get(str(name))
        if number is None or not _resembles(text, texts.distinct[number]):
            number = places.get(text, places.get(text.removeprefix("'")))
        if number is None:
            fix = "Remove the row, or give the source that the labels were made for."
            raise table.error(row, f"the text {text[:60]!r} is not in {texts.name}. {fix}")
        numbers.append(number)
    return np.array(numbers, dtype=int)


def _resembles(cell: str, text: str) -> bool:
    """By its Latin letters, which any spreadsheet keeps. A date, a number or a truth value has few."""
    found, wanted = (re.sub("[^a-zA-Z]", "", one)[:200] for one in (cell, text))
    return len(wanted) < 10 or found == wanted or SequenceMatcher(None, found, wanted, autojunk=False).ratio() > 0.8


def check_random(labels: Labels, texts: Texts, traits: Mapping[str, Array]) -> None:
    """Refuse labels whose texts are unlike the rest. Each trait is given by text, from 0 to 1."""
    # Whole conversations may be drawn at random. Of a few runs, that would leave too little to go on.
    groups = texts.groups if texts.groups is not None and texts.groups.max() >= 30 and not texts.study else None
    for name, trait in traits.items():
        if not is_typical(labels.sample, trait, groups, _BY_CHANCE):
            raise InputError(
                f"The labelled texts are no random sample of those in {texts.name}: they differ from the rest in "
                f"{name}. They would bias every share. Draw a sample with --sheet FILE, and label it from the top."
            )


def traits_of(texts: Texts) -> dict[str, Array]:
    """What tells of labels that were taken from the top of a file, from a sorted sheet, or from one arm."""
    rows, distinct = texts.rows, pd.Series(texts.distinct)

    def by_text(values: Any) -> Array:
        means: Array = np.bincount(texts.numbers, values) / np.bincount(texts.numbers)
        return means

    arms = rows["arm"].unique() if texts.study else ()
    return {
        **{f"how many are of the arm {arm}": by_text(rows["arm"] == arm) for arm in arms},
        "their place in it": by_text(np.linspace(0, 1, len(rows))),
        "their length": distinct.str.len().rank(pct=True).to_numpy(),
        "their alphabetical order": distinct.str.casefold().rank(pct=True).to_numpy(),
    }
