"""What a table is, and which of its columns is which."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from careb.core.errors import InputError, unknown
from careb.core.sheets import folded

_TIME = ("time", "created_at", "timestamp", "created_utc", "created", "datetime", "date")
_VOTES = {name: (name,) for name in ("score", "upvotes", "downvotes", "votes_history")}
_CONTENT = {
    "agent": ("agent", "agent_name", "author_name", "author", "username", "user"),
    "agent_id": ("agent_id", "author_id", "user_id"),
    "time": _TIME,
    "text": ("text", "content", "body"),
    "persona": ("persona", "author_description", "agent_description"),
    **_VOTES,
}
NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "comments": {
        "id": ("id", "comment_id"),
        "post_id": ("post_id",),
        "parent_id": ("parent_id", "parent_comment_id", "parent"),
        **_CONTENT,
    },
    "posts": {
        "id": ("id", "post_id"),
        "community": ("community", "submolt_name", "submolt", "subreddit", "submolt_id"),
        "title": ("title",),
        **_CONTENT,
    },
    "agents": {
        "agent": (*_CONTENT["agent"], "name"),
        "agent_id": (*_CONTENT["agent_id"], "id"),
        "persona": (*_CONTENT["persona"], "description", "bio"),
        "karma_history": ("karma_history",),
    },
    "edges": {
        "source": ("source", "from", "sender", "src", "i"),
        "target": ("target", "to", "receiver", "recipient", "dst", "j"),
        "time": (*_TIME, "t"),
        "kind": ("kind", "type"),
        "weight": ("weight",),
        "text": _CONTENT["text"],
        **_VOTES,
    },
}
"""For each role of table, our names and the names that we take for them, best first."""
_NEEDED = {
    "comments": ("id", "post_id", "parent_id", "agent", "time"),
    "posts": ("id", "agent", "time"),
    "agents": ("agent",),
    "edges": ("source", "target", "time"),
}
_OURS = list(dict.fromkeys(name for names in NAMES.values() for name in names))


def role_by_name(name: str) -> str | None:
    """The file's own name counts before its folders', and post_comments holds comments."""
    for part in reversed(PurePosixPath(name.casefold()).parts):
        for role in ("comments", "posts", "agents"):
            if role.removesuffix("s") in part:
                return role
    return None


class Columns:
    """The usual names, behind those that the user gave as `time` or, for one table, `posts.time`."""

    def __init__(self, given: Mapping[str, str] | None = None) -> None:
        self.given = {folded(ours): folded(theirs) for ours, theirs in (given or {}).items()}
        self.seen: dict[str, None] = {}
        for key in self.given:
            role, _, ours = key.rpartition(".")
            if role and role not in NAMES:
                raise unknown("table", role, NAMES)
            if ours not in NAMES.get(role, _OURS):
                raise unknown("column to map", ours, NAMES.get(role, _OURS))
        usual = {name for names in NAMES.values() for choices in names.values() for name in choices}
        self.known = {_squeezed(name) for name in (*usual, *self.given.values())}

    def score(self, names: list[str]) -> int:
        """How much a row looks like a header."""
        return len(self.known.intersection(map(_squeezed, names)))

    def match(self, role: str, names: Iterable[str]) -> dict[str, str]:
        """Our name to theirs, for the columns that are there."""
        free = {_squeezed(name): name for name in names}
        wishes = [(ours, self.given.get(key)) for ours in NAMES[role] for key in (f"{role}.{ours}", ours)]
        wishes += [(ours, choice) for ours, choices in NAMES[role].items() for choice in choices]
        found: dict[str, str] = {}
        for ours, theirs in wishes:
            if theirs and ours not in found and _squeezed(theirs) in free:
                found[ours] = free.pop(_squeezed(theirs))
        return found

    def role(self, name: str, names: list[str]) -> str | None:
        """None for a table that is no part of a log."""
        self.seen.update(dict.fromkeys(names))
        named = role_by_name(name)
        if named in ("posts", "comments") and not self.missing(named, names):
            return named
        if not self.missing("edges", names):
            return "edges"
        if named:
            return named
        if not self.missing("comments", names):
            return "comments"
        return "posts" if not self.missing("posts", names) and "title" in self.match("posts", names) else None

    def missing(self, role: str, names: list[str]) -> list[str]:
        found = {"agent" if ours == "agent_id" else ours for ours in self.match(role, names)}
        return [ours for ours in _NEEDED[role] if ours not in found]

    def lacking(self, name: str, role: str, names: list[str]) -> InputError:
        self.check_given(names, only=self.missing(role, names))
        ours = self.missing(role, names)[0]
        return InputError(
            f"{name} has no column for {ours} (such as {', '.join(NAMES[role][ours][:3])}). "
            f"Its columns are {', '.join(map(repr, names[:30]))}. "
            f"Name the right one with --column {ours}=NAME, or columns={{{ours!r}: NAME}} in Python."
        )

    def check_given(self, names: Iterable[str], only: list[str] = _OURS) -> None:
        """A mistyped name must not pass as an absent column."""
        there = {_squeezed(name): name for name in names}
        for key, theirs in self.given.items():
            if key.rpartition(".")[2] in only and _squeezed(theirs) not in there:
                raise unknown("column", theirs, there.values())


def _squeezed(name: str) -> str:
    """So that createdAt is created_at."""
    return name.replace("_", "")
