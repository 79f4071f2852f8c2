"""The one way in which requests adapt to a server: a dialect shapes each, and a refusal changes the dialect."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from careb.core.errors import InputError
from careb.core.model import Model, OutputMode
from careb.core.schema import Schema
from careb.llm import schemas
from careb.llm.dialect import FIRST_ROOM, MOST_ROOM, Dialect
from careb.llm.errors import Fault
from careb.llm.prompt import Messages
from careb.llm.providers import (
    MODES,
    SAMPLING,
    Protocol,
    SortedOptions,
    address_of,
    compiles_schemas,
    own_limit,
    own_settings,
    provider_name,
    provider_of,
    sorted_options,
)
from careb.llm.request import Request
from careb.llm.wire import setting_names

_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")


class Plan(NamedTuple):
    """A request as it is really sent."""

    request: Request
    dialect: Dialect
    mode: OutputMode
    schema: Schema | None
    messages: Messages
    settings: dict[str, float]
    """Sampling and the token limit, under the server's names for them."""
    limit: int


class Adapter:
    """One for each model, shared by every thread and every run of a command."""

    def __init__(
        self, model: Model, chat: object, protocol: Protocol, known: Dialect | None, note: Callable[[str], None]
    ) -> None:
        self.model, self._protocol, self._note = model, protocol, note
        self._modes = MODES[protocol]
        if model.output and model.output not in self._modes:
            raise InputError(f"{model.name} has no {model.output} output mode. Choose from: {', '.join(self._modes)}.")
        known = known if known and known.mode in self._modes else None
        start = known or Dialect(mode=self._modes[0], most_properties=provider_of(model).most_properties)
        # The server may since have been given a higher cap on replies, and to ask costs nothing.
        refused = tuple(part for part in start.refused if part != "room")
        self.dialect = start.model_copy(update={"mode": model.output or start.mode, "refused": refused})
        # Claude may so far have had only questions that go without a schema.
        self._mode_holds = bool(model.output or (known and not compiles_schemas(model)))
        self._own_limit, self._own_settings = own_limit(model), own_settings(model)
        self._options = sorted_options(model) if model.chat is None else SortedOptions({}, {}, {}, {})
        self._names = setting_names(protocol, chat)
        if protocol == "openai" and _prefers_completion_tokens(model, self._options):
            self._names = [*SAMPLING, *reversed(_LIMIT_FIELDS)]
        self._said = set(start.adaptations()) if known else set()
        self._served, self._fingerprints = {start.served} - {""}, {start.fingerprint} - {""}
        self._lock = threading.RLock()
        for name, reason in self._options.unusable.items():
            self._say(f"goes without its option {name}: {reason}")

    def plan(self, request: Request) -> Plan:
        dialect = self.dialect
        mode, schema = schemas.to_send(self.model, request, dialect.mode, dialect.most_properties)
        messages = _without_system(request.messages) if "system" in dialect.refused else request.messages
        limit = self._own_limit or request.max_tokens
        for name, own in self._own_settings.items():
            if name in request.chosen and own != getattr(request, name):
                self._say(f"keeps its own {name} of {own}, in place of the scenario's {getattr(request, name)}")
        if self.model.chat is not None:  # A user's own chat model keeps its own settings.
            return Plan(request, dialect, mode, schema, messages, {}, limit)
        if not self._is_chosen("max_tokens", request):
            limit += dialect.room
        settings = self._sampling(request, dialect)
        if fields := [name for name in self._names if name not in (*SAMPLING, *dialect.refused)]:
            settings[fields[0]] = limit
        else:
            self._say("has no token limit that careb can set, so --max-cost may be passed")
        return Plan(request, dialect, mode, schema, messages, settings, limit)

    def learn(self, plan: Plan, fault: Fault) -> bool:
        """Adapt to a refusal, and say whether the request is now worth sending again."""
        with self._lock:
            if self.dialect != plan.dialect:  # Another call in flight met it first.
                return True
            adapted = next(filter(None, (self._without(part, plan) for part in fault.parts)), None)
            if adapted is None:
                return False
            if adapted.mode != self.dialect.mode:
                self._say(f"refuses {self.dialect.mode} output, so it is asked in {adapted.mode} mode")
            self.dialect = adapted
            for adaptation in adapted.adaptations():
                self._say(adaptation)
            return True

    def make_room(self, plan: Plan) -> bool:
        """After thinking used up the token limit, raise it if careb may, and say whether it is now higher."""
        if self.model.chat is not None or self._is_chosen("max_tokens", plan.request):
            return False
        with self._lock:
            dialect = self.dialect
            if dialect.room == plan.dialect.room < MOST_ROOM and "room" not in dialect.refused:
                self.dialect = dialect.model_copy(update={"room": max(FIRST_ROOM, 2 * dialect.room)})
                for adaptation in self.dialect.adaptations():
                    self._say(adaptation)
            return self.dialect.room > plan.dialect.room

    def answered(self, plan: Plan, served: str, fingerprint: str) -> None:
        """Keep to a mode that has worked, and warn if another model now answers to the same name."""
        self._mode_holds = self._mode_holds or plan.mode == plan.dialect.mode
        if not (served or fingerprint):
            return
        with self._lock:
            known = self.dialect
            # A hosted model may have many fingerprints at once, so only the first change is told.
            another_mark = fingerprint and len(self._fingerprints) < 2 and fingerprint not in self._fingerprints
            if another_mark or (served and served not in self._served):
                self.dialect = known.model_copy(update={"served": served, "fingerprint": fingerprint})
                if warning := self.dialect.change_from(known, self.model.name):
                    self._note(warning)
            self._served |= {served} - {""}
            self._fingerprints |= {fingerprint} - {""}

    def _sampling(self, request: Request, dialect: Dialect) -> dict[str, float]:
        settings: dict[str, float] = {}
        for name in SAMPLING:
            value, chosen = self._options.sampling.get(name, getattr(request, name)), self._is_chosen(name, request)
            if value is None or (name in dialect.refused and not chosen):
                continue
            # Claude refuses top_p beside temperature.
            if name in self._names and not (self._protocol == "anthropic" and name == "top_p" and settings):
                settings[name] = value
            elif chosen:
                beside = " beside a temperature" if name in self._names else ""
                self._say(f"takes no {name}{beside}, so your {name} of {value} is not sent")
        return settings

    def _without(self, part: str, plan: Plan) -> Dialect | None:
        """The dialect in which a refused part is not sent. None if it was not sent, or must be."""
        dialect = plan.dialect
        refused = {"refused": (*dialect.refused, part)}
        if part == "mode" and not self._mode_holds and plan.mode == dialect.mode != self._modes[-1]:
            return dialect.model_copy(update={"mode": self._modes[self._modes.index(dialect.mode) + 1]})
        if part == "size" and plan.schema is not None and self.model.output is None:
            # Well below the size refused, so that the limit is not met again at each size in between.
            return dialect.model_copy(update={"most_properties": schemas.size(plan.schema) * 3 // 4})
        if part == "room" and dialect.room and part not in dialect.refused:
            return dialect.model_copy(update=refused | {"room": dialect.room // 2 if dialect.room > FIRST_ROOM else 0})
        if part == "system" and plan.messages[0][0] == "system":
            return dialect.model_copy(update=refused)
        if part in _LIMIT_FIELDS and part in plan.settings:
            others = set(_LIMIT_FIELDS).intersection(self._names).difference([part, *dialect.refused])
            return dialect.model_copy(update=refused) if others else None
        if part in SAMPLING and part in plan.settings and not self._is_chosen(part, plan.request):
            return dialect.model_copy(update=refused)
        return None

    def _is_chosen(self, name: str, request: Request) -> bool:
        own = self._own_limit if name == "max_tokens" else self._options.sampling.get(name)
        return own is not None or name in request.chosen

    def _say(self, adaptation: str) -> None:
        with self._lock:
            if adaptation not in self._said:
                self._said.add(adaptation)
                self._note(f"Note: {self.model.name} {adaptation}.")


def _prefers_completion_tokens(model: Model, options: SortedOptions) -> bool:
    """OpenAI and Azure have retired `max_tokens`. Other servers may ignore its successor, and then set no limit."""
    if provider_name(model) == "azure_openai" or "max_completion_tokens" in options.limits:
        return True
    return provider_name(model) == "openai" and address_of(model) is None


def _without_system(messages: Messages) -> Messages:
    if messages[0][0] != "system":
        return messages
    (_, system), (role, text), *rest = messages
    return [(role, f"{system}\n\n{text}"), *rest]
