"""The release, and what is said of runs and studies that another one made."""

import re
from pathlib import Path

from careb.core.errors import InputError

__version__ = "0.3.0"


class NotReproduced(InputError):
    """Stored work needs the release that made it."""


def is_later(release: str) -> bool:
    """Whether that release came after this one."""
    theirs, ours = ([int(number) for number in re.findall(r"\d{1,9}", one)[:3]] for one in (release, __version__))
    return theirs > ours


def not_reproduced(path: Path | None, release: str, cause: object) -> InputError:
    """The error for a run or a study that needs the release that made it."""
    return NotReproduced(
        f"careb {release:.20} made {path or 'the run'}, and careb {__version__} does not reproduce it. {cause} "
        f"Nothing was changed. To execute it again, install careb {release:.20}, as CHANGELOG.md describes."
    )


def release_hint(release: str) -> str:
    """For the end of a refusal to go on with stored work, since a built-in scenario or suite may have changed."""
    return "" if release == __version__ else f" If this command began it, install careb {release:.20}, which made it."
