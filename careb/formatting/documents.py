"""Tables and documents in Markdown, LaTeX and HTML, in which users' and models' text stays text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from careb.formatting.text import printable

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "×": r"$\times$"}
_LATEX |= {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}"}
_LATEX |= {c: f"\\{c}" for c in "&%$#_{}"}


@dataclass
class TextTable:
    """A table whose cells are already text. It is shown in a terminal, a notebook, the viewer and a paper."""

    title: str
    header: list[str]
    rows: list[list[str]]
    right: Sequence[int] = ()
    """The columns that hold numbers."""
    note: str = ""
    name: str = ""
    """Its kind, by which the viewer picks it out."""

    def markdown(self) -> str:
        def line(cells: list[str]) -> str:
            return f"| {' | '.join(map(_markdown, cells))} |"

        rule = "|" + "|".join("---:" if column in self.right else "---" for column in range(len(self.header))) + "|"
        table = [line(self.header), rule, *map(line, self.rows)]
        return "\n".join([f"## {_markdown(self.title)}", "", *table, "", _markdown(self.note)])

    def latex(self, caption: str) -> str:
        header, *rows = (" & ".join(map(_latex, cells)) + r" \\" for cells in (self.header, *self.rows))
        columns = "".join("r" if column in self.right else "l" for column in range(len(self.header)))
        lines = [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_latex(f'{self.title}. {self.note} ({caption})')}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # Shrinks, and never stretches.
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines)

    def html(self) -> str:
        head = "".join(f"<th>{escape(cell)}</th>" for cell in self.header)
        body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in self.rows)
        note = f"<p><small>{escape(self.note)}</small></p>"
        return f"<h4>{escape(self.title)}</h4><table><tr>{head}</tr>{body}</table>{note}"


def markdown_document(parts: Iterable[str | TextTable]) -> str:
    """Each string is Markdown already, so anyone else's words in it must have gone through `paragraph` or `fenced`."""
    texts = (part.markdown() if isinstance(part, TextTable) else part for part in parts)
    return "\n\n".join(text.strip("\n") for text in texts if text) + "\n"


def latex_document(caption: str, tables: Iterable[TextTable]) -> str:
    return "\n\n".join(["% Needs \\usepackage{booktabs, graphicx}", *(table.latex(caption) for table in tables)]) + "\n"


def html_document(lines: Iterable[str], tables: Iterable[TextTable]) -> str:
    """For a notebook: these lines of plain text, and then the tables."""
    return f"<p>{'<br>'.join(map(escape, lines))}</p>{''.join(table.html() for table in tables)}"


def paragraph(*sentences: str) -> str:
    """Plain text as one paragraph of Markdown."""
    return _markdown(" ".join(" ".join(sentences).split()))


def fenced(text: str, language: str = "text") -> str:
    """A Markdown code block. The fence is longer than any run of backticks within."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _markdown(text: str) -> str:
    return re.sub(r"([\\|*`<\[#]|(?<!\w)_)", r"\\\1", printable(text))


def _latex(text: str) -> str:
    safe = "".join(_LATEX.get(c, c) for c in printable(text))
    return re.sub("^  ", r"\\quad ", re.sub(r"(?<![\w-])-(?=\d)", "$-$", safe))
