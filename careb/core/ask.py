"""A world's question to one agent."""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from careb.core.answer_types import field_names
from careb.core.errors import InputError, unknown
from careb.core.event import Memory
from careb.core.mind import Mind

Options = Mapping[str, Sequence[Any]]
THINKING = ("profile", "ties", "beliefs", "desires", "intention")


@dataclass(slots=True)
class Ask:
    """A question, the type of its answer, and a rule that can answer it without a model.

    Attributes:
        agent: Who is asked.
        phase: One word for this step, such as "fishing". Traces and usage are told by it.
        question: What a model reads.
        answer: The pydantic model of the answer. A field with an alias is asked for by its alias, a time without a
            time zone unless it is an `AwareDatetime`, and a tuple of mixed types as an object with the keys "1", "2"
            and so on. A set gives its items in sorted order, so that a run is the same in every process.
        rule: `rule(mind)` gives the answer without a model: an `answer`, or a dict of its fields. In that dict a
            value, or an entry of a keyed field, may be a `Distribution`, and a field a `Formula`. A run draws from
            it, and `validate` and `fit` score it exactly, where a rule that draws from `mind.rng` has to be sampled.
        sees: What the agent is shown for this question, as plain data.
        options: By field name, at any depth of the answer: the choices of a value or of the items of a list, or the
            required keys of a `dict`.
        default: Stands in for an unusable reply, but only when the user runs with `fallback="default"`.
        judged: Whether it is put to the scenario's judge, who is shown `sees` and nothing of the agent's mind.
            Without a judge its rule answers on rules, and a run with models is refused.
        reads: What the prompt shows of the agent's own thinking, of "profile", "ties", "beliefs", "desires" and
            "intention". By default it shows all. A module of your own is shown regardless, unless it heeds this.
        reports: The keys of `sees`, and of the world's `observe`, that tell what others did. When `Run.why` leaves an
            agent out, it drops the entries under these that name that agent. By default it does so under every key.
        withholds: The keys of the world's `observe` that this question's prompt leaves out.
        shows: `shows(memory)` says whether the prompt tells of an event that the agent witnessed. By default it does.

    Example:
        >>> class Vote(BaseModel):
        ...     choice: str
        >>> ask = Ask("An", "vote", "Who leads?", Vote, lambda mind: Vote(choice="Bo"), options={"choice": ["Bo"]})
    """

    agent: str
    phase: str
    question: str
    answer: type[BaseModel]
    rule: Callable[[Mind], Any]
    _: KW_ONLY
    sees: Mapping[str, Any] = field(default_factory=dict)
    options: Options = field(default_factory=dict)
    default: BaseModel | None = None
    judged: bool = False
    reads: Collection[str] = THINKING
    reports: Collection[str] | None = None
    withholds: Collection[str] = ()
    shows: Callable[[Memory], bool] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.answer, type) and issubclass(self.answer, BaseModel)):
            raise InputError(f"The answer to {self.phase} should be a pydantic model class, with a field for it.")
        for name in ("sees", "options"):
            if not isinstance(getattr(self, name), dict | Mapping):
                raise InputError(f"In {self.phase}, {name} is {getattr(self, name)!r:.60}. Give a dict.")
        if isinstance(self.reports, str):
            raise InputError(f"In {self.phase}, reports is a list of keys. Write reports=[{self.reports!r}].")
        if isinstance(self.withholds, str):
            raise InputError(f"In {self.phase}, withholds is a list of keys. Write withholds=[{self.withholds!r}].")
        if self.options:
            _check_spelling(self.answer, tuple(self.options))
        if self.reads is not THINKING:
            if isinstance(self.reads, str) or not isinstance(self.reads, tuple | Collection):
                raise InputError(f'In {self.phase}, reads is {self.reads!r:.60}. Give a list, such as ["desires"].')
            for part in self.reads:
                if part not in THINKING:
                    raise unknown(f"part for {self.phase} to read:", part, THINKING)


@lru_cache(maxsize=256)
def _check_spelling(answer: type[BaseModel], keys: tuple[str, ...]) -> None:
    """A misspelt key would leave its field free. One like no field is merely unused, as when phases share them."""
    fields = field_names(answer)
    for key in keys:
        if key not in fields and (near := difflib.get_close_matches(str(key), sorted(fields - set(keys)), 1, 0.75)):
            raise InputError(f"{answer.__name__} has no field {key!r} to give options for. Did you mean {near[0]!r}?")
