"""What careb's Matplotlib figures have in common. Import it only where one is drawn, since Matplotlib loads slowly."""

import io
from collections.abc import Sequence
from colorsys import hls_to_rgb
from textwrap import fill
from typing import Any

from matplotlib import figure
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from careb.formatting.fonts import add_fallback_fonts
from careb.formatting.text import printable

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's, which survive colour blindness."""
_MORE_COLOURS = ("#882255", "#7B52D6", "#7A8B14", "#8C5A2B", "#8FE0B8", "#FF9D9A", "#14595C")
DPI = 160
_MOST_IN_LEGEND = 14


class Figure(figure.Figure):
    """It finds fonts for its texts, and shows in a notebook though pyplot was never loaded."""

    def draw(self, renderer: RendererBase) -> None:
        add_fallback_fonts(self)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=100)
        return buffer.getvalue()


def canvas(ax: Axes | None, width: float = 6.5, height: float = 3.8) -> tuple[Any, Axes]:
    """The user's axes with their figure, or a new figure of one panel.

    The user's figure finds no fonts by itself, so call `add_fallback_fonts` on the panel once it is labelled.
    """
    panel = Figure(figsize=(width, height), layout="constrained").subplots() if ax is None else ax
    return panel.figure, panel


def image(drawn: figure.Figure, kind: str, fitted: bool = False) -> bytes:
    """The figure as "png" or "pdf". A `fitted` image grows to take in whatever lies outside the figure's frame."""
    buffer = io.BytesIO()
    drawn.savefig(buffer, format=kind, dpi=DPI, bbox_inches="tight" if fitted else None)
    return buffer.getvalue()


def colour(place: int) -> str:
    """A colour of its own for each place. Past the chosen ones, the golden angle brings no hue round again."""
    if place < len(chosen := COLOURS + _MORE_COLOURS):
        return chosen[place]
    return to_hex(hls_to_rgb(place * 0.381966 % 1, (0.75, 0.28, 0.5)[place % 3], 0.6))


def over_rounds(panel: Axes, title: str, caption: str, marks: Sequence[tuple[int, int | None, str]]) -> None:
    """Label a chart by round. Each mark is a first round, a last one if it has any, and a word for it."""
    for start, until, word in marks:
        panel.axvline(start - 0.5, color="0.5", linewidth=0.8, linestyle=":")
        if until is not None:
            panel.axvspan(start - 0.5, until + 0.5, color="0.93", zorder=0)
        if len(marks) <= 5:
            place: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "va": "top"}
            panel.annotate(word, (start - 0.5, 1), (3, -2), fontsize=8, color="0.4", **place)
    panel.set_title(printable(title), loc="left", fontsize=10, fontweight="bold", parse_math=False)
    panel.set_xlabel(f"round\n{fill(printable(caption), 90)}", fontsize=8, color="0.3", parse_math=False)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.tick_params(labelsize=8)
    panel.spines[["top", "right"]].set_visible(False)


def legend(panel: Axes, title: str, handles: Sequence[Any], names: Sequence[object]) -> None:
    """Beside the panel. A very long one would say nothing, and is left out."""
    if len(names) > _MOST_IN_LEGEND:
        return
    place: dict[str, Any] = {
        "loc": "upper left",
        "bbox_to_anchor": (1, 1),
        "frameon": False,
        "fontsize": 8,
        "title_fontsize": 8,
    }
    shown = panel.legend(handles, [""] * len(handles), title=printable(title), **place)
    shown.get_title().set_parse_math(False)
    for text, name in zip(shown.get_texts(), names, strict=True):
        text.set(text=printable(str(name)), parse_math=False)  # Given as labels, names that begin with _ are dropped.
