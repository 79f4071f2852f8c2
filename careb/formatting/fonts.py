"""Fonts for the characters that Matplotlib's own font lacks, such as those of Chinese names.

They are named on each text, as Matplotlib's fallback families, so that they hold whenever and however the figure is
saved, and no setting of the user's changes.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.font_manager import FontEntry, findfont, findSystemFonts, fontManager, get_font, weight_dict
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

_PREFERRED = ("Noto Sans CJK SC", "Source Han Sans SC", "PingFang SC", "Microsoft YaHei")
"""By name alone, a serif font or one with Japanese forms of the characters might come first."""
_BOXES = "Last Resort High-Efficiency"
"""Matplotlib's font of boxes. Unless a text names it, Matplotlib warns of each character that it draws from it."""


def add_fallback_fonts(artist: Artist) -> None:
    """Gives each text of a figure or a panel the installed fonts that its characters need."""
    for axis in artist.findobj(Axis):
        axis.get_ticklabels()  # Ticks get their words only when asked.
    lacking = {text: missing for text in artist.findobj(Text) if (missing := _missing(text))}
    if not lacking:
        return
    families = list(_families(set().union(*lacking.values())))
    for text in lacking:
        for family in families:
            _offer_weight(family, _weight(text.get_fontweight()))
        text.set_fontfamily([*text.get_fontfamily(), *families])


def _missing(text: Text) -> set[str]:
    missing = {character for character in text.get_text() if not character.isascii()}
    for family in text.get_fontfamily() if missing else ():
        properties = text.get_fontproperties().copy()
        properties.set_family(family)
        missing -= _held(get_font(findfont(properties)), missing)
    return missing


def _held(font: FT2Font, characters: set[str]) -> set[str]:
    return {character for character in characters if font.get_char_index(ord(character))}


def _families(missing: set[str]) -> Iterator[str]:
    """The font that has the most characters comes first, so that a name is not pieced together from several."""
    held: dict[str, set[str]] = {}
    for font in _installed():
        if font.name not in held:
            with suppress(OSError, RuntimeError):  # It was removed after Matplotlib listed it.
                held[font.name] = _held(FT2Font(font.fname, face_index=font.index), missing)
    while missing:
        found = {family: len(characters & missing) for family, characters in held.items()}
        if not any(found.values()):
            _warn_once()
            yield _BOXES
            return
        yield (best := max(found, key=found.__getitem__))
        missing = missing - held[best]


def _installed() -> list[FontEntry]:
    """Matplotlib lists the fonts once and keeps that list on disk, so it is told here of any that came later."""
    for path in sorted(set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError, ValueError):  # A damaged font, or one of bitmaps alone.
            fontManager.addfont(path)
    real = [font for font in fontManager.ttflist if "lastresort" not in font.name.lower().replace(" ", "")]
    return sorted(real, key=lambda font: (font.name not in _PREFERRED, font.name))


def _offer_weight(family: str, weight: int) -> None:
    """Many fonts have no bold. Matplotlib would take the nearest weight too, but would log a warning for each size."""
    fonts = [font for font in fontManager.ttflist if font.name == family]
    nearest = min(fonts, key=lambda font: (font.style != "normal", abs(_weight(font.weight) - weight)))
    if _weight(nearest.weight) != weight:
        fontManager.ttflist.append(replace(nearest, weight=weight))


def _weight(weight: str | int) -> int:
    return weight_dict[weight] if isinstance(weight, str) else weight


@cache  # Python's own filter forgets what it has shown whenever a library changes the filters, as pandas does.
def _warn_once() -> None:
    message = (
        "Some characters in the figures are drawn as boxes, since no installed font has them: install one that does, "
        "such as Noto Sans CJK for Chinese, Japanese or Korean, and draw the figures again."
    )
    warnings.warn_explicit(message, UserWarning, "careb", 0)  # No line of code is at fault, so none is quoted.
