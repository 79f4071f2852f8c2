"""A real log, in any of the layouts of docs/logs.md, as the tables that a run also becomes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from careb.core.errors import InputError
from careb.logs.columns import EXTRA_ROLES, NAMES, Columns, Part, converted
from careb.logs.edge_lists import AmbiguousOrder, edge_log, headerless, konect
from careb.logs.graphs import Graph, gephi_edges, graph_parts, is_xml, node_table, read_graph
from careb.logs.json_tables import JsonTables, is_json
from careb.logs.log import OTHER_TABLES, Log, reasons, refuse_unread
from careb.logs.platforms import convokit_tables, oasis_tables, reddit_tables
from careb.logs.threads import platform_log
from careb.tables.cells import GAPS, GAPS_OR_WORDS, MISSING, among, filled, labels, texts
from careb.tables.delimited import SPACES
from careb.tables.files import files_in
from careb.tables.reading import Table, bare_table, tables_in
from careb.tables.times import EPOCH, AmbiguousDates, Times

LAYOUTS = (konect, headerless, oasis_tables, convokit_tables, reddit_tables, gephi_edges)
"""Each takes a table and gives the parts of a log that it holds, or None if the table is not of its layout."""


def read_log(
    path: str | Path,
    *,
    columns: Mapping[str, str | int] | None = None,
    day_first: bool | None = None,
    groups: str | Path | None = None,
) -> Log:
    """Read posts and comments, an edge list or a graph.

    In a folder or an archive, hidden files and those without a data suffix are ignored. `careb.logs.columns.NAMES`
    lists the names that are taken for each column, in which case, spaces, hyphens, dots and underscores do not matter.
    Other columns of posts and comments are kept, under lower-case names.

    At the top level, a `parent_id` is empty, NULL, 0 or the post's id. A comment with no id counts, but cannot be
    answered. Replies to a row with no author keep their depth, and make no interaction. With no other score, the latest
    entry of `votes_history` counts, which is a JSON list of {timestamp, upvotes, downvotes}. Of an agent's personas,
    the longest counts.

    A thread of Moltbook's is post{id, title, content, upvotes, downvotes, created_at, submolt{name}, author{name,
    description}} with comments[{id, content, created_at, author, replies[]}], as a file, a line or an item of a list.
    A PRAW table may hold posts and comments together, if the parents' ids keep their prefixes t1_ and t3_. In OASIS,
    a quote is also a post of its own, and a persona is the user's `bio`. A ConvoKit corpus is its utterances.jsonl,
    with titles and subreddits from conversations.json. With no timestamps, it is a graph of who answered whom.

    In an edge list, lines that start with #, % or // are comments. Weights keep their sign, and a missing one is 1.
    Once `columns` names both agents and a time or a weight, no other column of a list with no header is read.

    Gephi's tables are a folder with the edges and a table that has "node" in its name. The column `Type` says which
    edges are undirected, and `timeset` gives their times. A graph's nodes are named by their `name` or `label` if each
    has a different one, and otherwise by their id.

    Args:
        path: A file, a folder or an archive.
        columns: Our column names to the file's, or to positions counted from 1.
        day_first: Whether a date such as 01/02/2026 has the day first.
        groups: A file of two columns, agent and group.

    Returns:
        The log. Its `interactions` have a time in UTC, a source, a target, a kind, a weight and a text, and its
        `states` a time, an agent and a value. Its `platform` holds the tables `posts`, `comments` and `agents`, and is
        None for an edge list or a graph. Its `notes` say how it was read, and `dropped` what was left out.
    """
    dropped: Counter[str] = Counter()
    contents = _Contents(Path(path).expanduser(), Columns(columns), Times(day_first), dropped)
    frames = contents.frames
    if frames["posts"] or (frames["comments"] and not frames["edges"]):
        dropped["rows of edge lists beside posts"] += sum(map(len, frames["edges"]))
        if alone := not frames["posts"]:
            contents.notes.append("There are no posts, so only replies to comments are interactions.")
        log = platform_log(frames, dropped, partial=alone or contents.partial)
    elif frames["edges"]:
        dropped["comments whose post or parent is not in the log"] += sum(map(len, frames["comments"]))
        log = edge_log(frames["edges"], frames["nodes"], dropped)
    else:
        left_out = f" Left out: {reasons(dropped)}." if dropped.total() else ""
        raise InputError(
            f"{path} holds no posts and no interactions.{left_out} "
            "A log is posts and comments, a list of sources and targets, or a graph."
        )
    refuse_unread(dropped, log.used)
    log.dropped, log.notes = dict(+dropped), list(dict.fromkeys(contents.notes + log.notes))
    if contents.steps:
        _count_steps(log)
    if groups is not None:
        named = [log.interactions["source"], log.interactions["target"]]
        if log.platform:
            named = [log.platform.agents["agent"], log.states["agent"]]
        log.groups = _read_groups(Path(groups).expanduser(), {*pd.concat(named).unique(), *log.agents})
    if unsure := [agent for agent, group in log.groups.items() if group in GAPS_OR_WORDS]:
        raise InputError(
            f"The group of {unsure[0]!r} is {log.groups[unsure[0]]}, which could be a gap or a name. "
            "Empty it, or spell the name out."
        )
    return log


def _count_steps(log: Log) -> None:
    """Steps were read as seconds since 1970, so that one piece of code could sort and join them."""
    threads = (log.platform.posts, log.platform.comments) if log.platform else ()
    for table in (log.interactions, log.states, *threads):
        table["time"] = (table["time"] - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


class _Contents:
    """What a log's files hold: each table is given its role, by a layout or by its names, and is converted."""

    def __init__(self, path: Path, columns: Columns, times: Times, dropped: Counter[str]) -> None:
        self.frames: dict[str, list[pd.DataFrame]] = {role: [] for role in (*NAMES, *EXTRA_ROLES)}
        self.notes: list[str] = []
        self.partial = self.steps = False
        self._columns, self._times, self._dropped = columns, times, dropped
        self._unused: list[Part] = []
        self._graphs: list[Graph] = []
        self._edges: list[Part] = []
        self._waiting: list[Part] = []
        self._untimed: list[Part] = []
        self._doubts: list[AmbiguousOrder] = []
        gathered = JsonTables(dropped)
        for file in files_in(path):
            if is_xml(file):
                self._graphs.append(read_graph(file))
            elif is_json(file):
                gathered.add(file)
            else:
                for table in tables_in(file, columns.score, dropped):
                    self._take(table)
        for table in gathered.tables():
            self._take(table)
        self._name_nodes()
        self._finish()

    def _take(self, table: Table) -> None:
        columns = self._columns
        columns.see(table.names)
        if nodes := node_table(table, columns):
            self._graphs.append(nodes)
            return
        try:
            parts = next(filter(None, (layout(table, columns) for layout in LAYOUTS)), None)
        except AmbiguousOrder as doubt:
            self._doubts.append(doubt)
            return
        for part in parts or [Part(table, columns.role(table.name, table.names) or "")]:
            columns.see(part.table.names, stored=False)  # A layout may rename columns.
            if part.role == "edges":  # Its table of nodes may be in a later file.
                self._edges.append(replace(part, table=part.table.with_rows(part.table.rows)))
            else:
                self._sort(part)

    def _name_nodes(self) -> None:
        if not self._edges:
            self._dropped[OTHER_TABLES] += sum(graph.edges is None for graph in self._graphs)
        parts, names = graph_parts([graph for graph in self._graphs if self._edges or graph.edges is not None])
        for part in self._edges:
            table, match = part.table, self._columns.match("edges", part.table.names, part.meaning)
            ends = {match[end]: labels(table.column(match[end])) for end in ("source", "target") if names}
            named = {end: ids.map(names).fillna(ids) for end, ids in ends.items()}
            self._sort(replace(part, table=table.with_rows(table.rows.assign(**named))))
        for part in parts:
            self._columns.see(part.table.names if part.role == "edges" else ())
            self._sort(part)

    def _sort(self, part: Part) -> None:
        if not part.role or (part.role in NAMES and self._columns.missing(part.role, part.table.names, part.meaning)):
            self._unused.append(part)
        elif part.role == "edges" and (untimed := self._without_times(part)):
            self._untimed.append(replace(part, table=untimed))
        else:
            try:
                self._add(part)
            except AmbiguousDates:  # Another table may settle the order of day and month.
                self._waiting.append(part)

    def _without_times(self, part: Part) -> Table | None:
        """None if it has times. An empty column of them, as in our own export of such a graph, is none."""
        edges = part.table
        time = self._columns.match("edges", edges.names, part.meaning).get("time")
        if time is None:
            return edges.with_rows(edges.rows)
        if "time" in self._columns.given_for("edges") or filled(texts(edges.column(time))).any():
            return None
        return edges.with_rows(edges.rows.drop(columns=time))

    def _add(self, part: Part) -> None:
        table, role, frames = part.table, part.role, converted(part, self._columns, self._times)
        if role == "edges" and any(_same_edges(frames[role], other) for other in self.frames[role]):
            self.notes.append(f"{table.name} repeats the edges of another table, so it was not read again.")
            return
        for kind, frame in frames.items():
            if len(frame):
                self.frames[kind].append(frame)
        self.partial |= part.partial
        self.steps |= part.steps
        self.notes += filter(None, [part.note, *self._remarks(part)])

    def _remarks(self, part: Part) -> list[str]:
        """What was decided for the user."""
        table, role = part.table, part.role
        if role not in NAMES or role == "agents":
            return []
        match, remarks = self._columns.match(role, table.names, part.meaning), []
        unit = self._times.units.get(f"{table.name}, column {match.get('time')}")
        if part.steps:
            remarks.append("The times are the simulation's steps.")
        elif unit and (unit != EPOCH or table.headerless):
            remarks.append(f"The times of {table.name} were read as {unit}.")
        if role == "comments" and "parent_id" not in {*match, *part.meaning}:
            _refuse_unnamed_parents(table, match)
            remarks.append(
                f"{table.name} has no column for parent_id, so each comment answers its post. "
                "If there is one, name it with --column parent_id=NAME."
            )
        if role == "edges" and "time" not in match and not table.headerless:
            others = [name for name in table.names if name not in match.values() and name[:1] not in ("", "_")]
            if others:
                remarks.append(
                    f"If one of {', '.join(map(repr, others[:10]))} holds times, name it with --column time=NAME."
                )
        return remarks

    def _finish(self) -> None:
        frames, columns = self.frames, self._columns
        for part in self._waiting:
            self._add(part)
        threaded = bool(frames["posts"] or frames["comments"])
        if self._doubts and not threaded:
            raise self._doubts[0]
        # Beside a log with times, a list without them is something else, such as who follows whom.
        if threaded or frames["edges"]:
            self._dropped[OTHER_TABLES] += len(self._untimed)
        else:
            for part in self._untimed:
                self._add(part)
        for table, wanted in ((part.table, part.role) for part in self._unused):
            # Beside a readable table of posts, one such as post_tags is something else. Alone, it is the one meant.
            if wanted in ("posts", "comments"):
                near = len(columns.missing(wanted, table.names)) == 1 and "time" in columns.match(wanted, table.names)
                if near or "text" in columns.match(wanted, table.names) or not frames[wanted]:
                    raise columns.lacking(table.name, wanted, table.names)
        if self._unused and not any(frames.values()):
            raise self._not_a_log(self._unused[0].table)
        self._dropped[OTHER_TABLES] += len(self._unused) + len(self._doubts)
        if columns.seen:
            columns.check_given(columns.seen)

    def _not_a_log(self, table: Table) -> InputError:
        columns = self._columns
        if not table.names:
            return InputError(
                f"{table.name} is text in a format that careb does not know: it has no header and no regular rows. "
                "Give CSV, an edge list, JSON, GraphML or GEXF."
            )
        if table.headerless and columns.for_edges_alone:
            columns.check_given(table.names)
            return InputError(
                f"{table.name} has no header, and no two of its columns hold the same agents. If it is an edge list, "
                "give positions, as in --column source=1 --column target=2."
            )
        role = min(("edges", "comments"), key=lambda role: len(columns.missing(role, table.names)))
        hint = "If it holds posts, comments or agents, put that word in its name."
        if not columns.missing(role, table.names):
            return InputError(f"Cannot tell what {table.name} holds. {hint}")
        return InputError(f"{columns.lacking(table.name, role, table.names)} {hint}")


def _refuse_unnamed_parents(comments: Table, match: Mapping[str, str]) -> None:
    """Refuse a column that nearly always holds the id of another comment of the same post, whatever its name."""
    if "id" not in match or "post_id" not in match:
        return
    ids, posts = (labels(comments.column(match[name])) for name in ("id", "post_id"))
    known = posts + " " + ids
    for name in [name for name in comments.names if name not in match.values()]:
        named = labels(comments.column(name)).str.removesuffix(".0")
        replies = filled(named) & ~named.str.casefold().isin([*MISSING, "0"]) & (named != posts)
        found = among((posts + " " + named)[replies & (named != ids)], known).sum()
        if found and found >= 0.9 * replies.sum():
            raise InputError(
                f"In {comments.name}, the column {name!r} seems to say which comment each one answers. "
                f"If it does, give --column parent_id={name}. If not, remove it."
            )


def _same_edges(one: pd.DataFrame, other: pd.DataFrame) -> bool:
    """A folder often holds one list twice, as CSV and as a workbook or a graph."""
    if len(one) != len(other):
        return False
    shared = [name for name in ("time", "source", "target", "kind", "weight") if name in one and name in other]
    first, second = (sorted(pd.util.hash_pandas_object(frame[shared], index=False)) for frame in (one, other))
    return first == second


def _read_groups(path: Path, agents: set[str]) -> dict[str, str]:
    """The groups of those `agents` that it names. A header or a title names no agent, so it needs no rule."""
    groups: dict[str, str] = {}
    for file in files_in(path):
        table = bare_table(file)
        columns = [labels(column) for _, column in table.rows.items()]
        while len(columns) > 2 and not filled(columns[0]).any():  # A sheet's table need not start in column A.
            del columns[0]
        if columns[1].isin(agents).any() and not columns[0].isin(agents).any():
            columns = [columns[1], columns[0]]
        for row in zip(*columns, strict=True):
            agent, group = row[0], " ".join(row[1:] if table.separator == SPACES else row[1:2]).strip()
            if agent in agents and group not in ("", *GAPS) and groups.setdefault(agent, group) != group:
                raise InputError(f"{file.name} puts {agent!r} in both {groups[agent]!r} and {group!r}. Keep one.")
    if not groups:
        raise InputError(
            f"{path} gives a group to none of the log's agents, such as {min(agents)!r}. "
            "It needs two columns: the agent and the group."
        )
    return groups
