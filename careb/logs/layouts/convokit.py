"""A ConvoKit corpus: utterances.jsonl, and beside it conversations.json and speakers.json.

Older corpora say user for speaker and root for conversation_id, and do not wrap their metadata in `meta`.
"""

from collections import Counter
from pathlib import PurePosixPath

import pandas as pd

from careb.logs.cells import among, labels
from careb.logs.columns import Columns
from careb.logs.records import Record, Rows, flat
from careb.logs.sheets import MISSING
from careb.logs.table import Table

_NOTE = "ConvoKit's layout: an utterance that answers none is a post, and the others are comments."
_UTTERANCES, _CONVERSATIONS = "ConvoKit utterances", "ConvoKit conversations"


def rows(name: str, record: Record, dropped: Counter[str]) -> Rows | None:
    """The files beside the utterances are each one object, with an entry for each id."""
    if "reply-to" in record or ("reply_to" in record and ("conversation_id" in record or "root" in record)):
        return [(_UTTERANCES, flat(record))]
    if "utterances-index" in record:
        return []
    file = PurePosixPath(name).name
    if file not in ("conversations.json", "speakers.json", "users.json"):
        return None
    if not all(isinstance(entry, dict) for entry in record.values()):
        return None
    entries = {key: entry["meta"] if isinstance(entry.get("meta"), dict) else entry for key, entry in record.items()}
    if file == "conversations.json":
        return [
            (_CONVERSATIONS, {"id": key, "title": meta.get("title"), "community": meta.get("subreddit")})
            for key, meta in entries.items()
        ]
    return [
        ("agents", {"agent": key, "persona": meta.get("persona") or meta.get("description") or meta.get("bio")})
        for key, meta in entries.items()
    ]


def tables(table: Table, columns: Columns) -> list[Table] | None:
    if table.name.endswith(_CONVERSATIONS):
        return [table.holding("threads")]
    speaker = "speaker" if table.has("speaker") else "user"
    conversation = "conversation_id" if table.has("conversation_id") else "root"
    if not table.has("id", speaker, conversation, "reply_to"):
        return None
    ids, parents = labels(table.column("id")), labels(table.column("reply_to"))
    first = parents.str.casefold().isin(MISSING).to_numpy()
    time = columns.match("comments", table.names).get("time")
    if time is None or labels(table.column(time)).str.casefold().isin(MISSING).all():
        speakers = labels(table.column(speaker))
        targets = parents.map(dict(zip(ids, speakers, strict=True)))
        edges = pd.DataFrame({"source": speakers, "target": targets, "kind": "reply"}).join(table.rows.filter(["text"]))
        return [table.holding("edges", edges[~first], note="ConvoKit's layout: each reply is an edge.")]

    # A conversation may have several first utterances, so its id need not be that of the post that is answered.
    top = among(parents, ids[first])
    meaning = {"agent": speaker}
    utterances = table.rows.rename(columns=lambda name: _without_meta(name, table))
    comments = utterances.assign(post_id=labels(table.column(conversation)).mask(top, parents))
    comments["reply_to"] = parents.mask(top, "")
    return [
        table.holding("posts", utterances[first], meaning=meaning, note=_NOTE),
        table.holding("comments", comments[~first], meaning=meaning | {"parent_id": "reply_to"}, partial=True),
    ]


def _without_meta(name: str, table: Table) -> str:
    """So that meta.score is the score, and a label keeps the name that its corpus documents."""
    bare = name[5:] if name.startswith(("meta_", "meta.")) else name
    return name if table.has(bare) else bare
