"""Arguments and options that several commands share, and their parsing."""

import contextlib
import dataclasses
import functools
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from careb.core.errors import InputError

if TYPE_CHECKING:
    from careb.engine.estimate import Counter
    from careb.llm.budget import Limits
    from careb.runs.model_options import ModelOverride

Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Rounds = Annotated[int | None, Option(metavar="N", help="Rounds, in place of the scenario's.")]
Without = Annotated[list[str] | None, Option(metavar="MODULE", help="Switch off empathy, ethics, identity or bdi.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated.")]
SettingsFile = Annotated[
    str | None, Option("--settings", metavar="FILE.json", help="What `careb fit` wrote, or a population's name.")
]
ScenarioName = Annotated[str, Argument(metavar="SCENARIO", help="A built-in name or a Python file.")]
AnyPath = Annotated[Path, Argument(metavar="RUN|STUDY", help="A run file or a study's folder.")]
RunPath = Annotated[Path, Argument(metavar="RUN", help="A run file.")]
Source = Annotated[str | None, Option("--scenario", metavar="FILE", help="Your file, if the run used code of yours.")]


@dataclasses.dataclass
class ModelOptions:
    """The flags of every command that may call a model."""

    model: Annotated[
        str | None, Option(metavar="PROVIDER:NAME", help="Any provider that LangChain knows, and a model.")
    ] = None
    model_option: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="An option of the model, such as reasoning_effort=low.")
    ] = None
    base_url: Annotated[str | None, Option(metavar="URL", help="A local or compatible server; needs no key.")] = None
    price: Annotated[str | None, Option(metavar="IN,OUT", help="US dollars per million tokens, if unlisted.")] = None
    tier: Annotated[str | None, Option(metavar="NAME", help="flex (half price, slower), standard or priority.")] = None
    output_mode: Annotated[
        str | None, Option(metavar="MODE", help="schema, tools, json or prompt. Found if unset.")
    ] = None
    concurrency: Annotated[int | None, Option(metavar="N", help="Calls at once; 24 if unset.")] = None
    max_calls: Annotated[int | None, Option(metavar="N", help="Pause after this many new calls.")] = None
    max_cost: Annotated[float | None, Option(metavar="USD", help="Pause before spending more than this.")] = None
    rpm: Annotated[float | None, Option(metavar="N", help="At most this many requests a minute.")] = None
    attempts: Annotated[int | None, Option(metavar="N", help="Replies to try per question; 3 if unset.")] = None
    retries: Annotated[int | None, Option(metavar="N", help="Retries after a server fault; 6 if unset.")] = None
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="Per request; 120, or 900 on flex.")] = None
    fallback: Annotated[str | None, Option(metavar="rules|default", help="Go on past unusable replies, counted.")] = (
        None
    )
    dry_run: Annotated[bool, Option("--dry-run", help="Estimate calls, tokens, cost and hours, and call nothing.")] = (
        False
    )
    assume: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="What a dry run assumes, such as tokens_per_second=30.")
    ] = None

    def __post_init__(self) -> None:
        if self.assume and not self.dry_run:
            raise InputError("--assume is for a dry run. Add --dry-run, or leave it out.")

    def assumed(self) -> dict[str, str]:
        return dict(key_values(self.assume, "--assume"))

    def counter(self) -> "Counter":
        """For a dry run."""
        from careb.engine.estimate import Counter

        return Counter(self.limits(), self.assumed())

    def override(self) -> "ModelOverride":
        from careb.core.model import split_tier
        from careb.runs.model_options import ModelOverride

        price = None
        if self.price is not None:
            try:
                sent, answered = map(float, self.price.replace("$", "").split(","))
            except ValueError:
                raise InputError(f"--price is {self.price!r}. Give two numbers, as in --price 0.15,0.60.") from None
            price = (sent, answered)
        options, tiers = split_tier(_model_options(self.model_option))
        tier = self.tier or next(iter(tiers), None)
        if any(other != tier for other in tiers):
            raise InputError("The flags give two different service tiers. Keep one.")
        return ModelOverride(self.model, self.base_url, price, self.output_mode, options or None, tier, self.dry_run)

    def limits(self) -> "Limits":
        from careb.llm.budget import Limits

        return Limits(
            **{key: value for key, value in vars(self).items() if key in Limits.model_fields and value is not None}
        )


def takes_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spread a command's `options` parameter into the flags of `ModelOptions`."""
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    shared = inspect.signature(ModelOptions).parameters

    @functools.wraps(command)
    def spread(**arguments: Any) -> None:
        options = ModelOptions(**{name: arguments.pop(name) for name in shared})
        command(options=options, **arguments)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread


def settings(pairs: list[str] | None, **flags: Any) -> dict[str, Any]:
    found = dict(key_values(pairs, "--set"))
    given = {key: value for key, value in flags.items() if value is not None}
    if twice := sorted(found.keys() & given.keys()):
        raise InputError(f"Both --{twice[0]} and --set {twice[0]} are given. Keep one.")
    return found | given


def forced_answers(pairs: list[str] | None) -> dict[str, Any] | None:
    found = {}
    for step, text in key_values(pairs, "--force"):
        try:
            found[step] = json.loads(text)
        except (ValueError, RecursionError):
            raise InputError(f"""The forced {step} is not JSON. Write, say, --force '{step}={{"KEY": 1}}'.""") from None
    return found or None


def key_values(pairs: list[str] | None, flag: str) -> Iterator[tuple[str, str]]:
    for pair in pairs or []:
        key, equals, value = typed(pair).partition("=")
        if not equals or not key.strip():
            raise _not_a_pair(pair, flag)
        yield key.strip(), value.strip()


def _model_options(pairs: list[str] | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, text in key_values(pairs, "--model-option"):
        if not re.fullmatch(r"[\w.-]+", key):
            raise _not_a_pair(key, "--model-option")
        value = _json_or_text(text)
        if key in found and found[key] != value:
            raise InputError(f"--model-option {key} is given twice, with different values. Keep one.")
        found[key] = value
    return found


def _not_a_pair(text: str, flag: str) -> InputError:
    """It may hold an API key, so no more is shown than a name at its start."""
    name = re.match(r"[a-z_.]{1,19}(?=$|[:\s])", text)
    shown = "..." if name is None else text if name[0] == text else f"{name[0]}..."
    return InputError(f"{flag} {shown} lacks a key or a value. Write it as {flag} KEY=VALUE.")


def _json_or_text(value: str) -> Any:
    try:
        return json.loads(value.lower() if value in ("True", "False") else value)
    except (ValueError, RecursionError):
        if value.startswith(("{", "[")):
            raise InputError("A --model-option begins as JSON, and is not. Put its texts in double quotes.") from None
        return value


def typed(argument: str) -> str:
    """Text as the user typed it, where a locale that is not UTF-8 has garbled it."""
    try:
        return os.fsencode(argument).decode()
    except UnicodeError:
        return argument


def quietly() -> contextlib.AbstractContextManager[Any]:
    """Whatever the user's code prints goes to standard error, which leaves standard output to the result."""
    return contextlib.redirect_stdout(sys.stderr)
