"""Loads a scenario, a suite or an audit from a Python file: the user's, or a built-in one by name."""

import ast
import hashlib
import inspect
import re
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_origin

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from careb.core.errors import InputError, explain, unknown
from careb.core.settings import readings
from careb.scenario.definition import Scenario, from_file
from careb.scenario.shipped import shipped

MAX_BYTES = 20_000_000
_COMMANDS = {"scenario": "run", "study": "ablate", "audit": "audit"}
_PLAIN = (str, int, float, list, type(None))
_LOADING: list[Path] = []  # The folders of the files being executed, since a suite may name the scenario beside it.
T = TypeVar("T")


def load_scenario(source: str | Path, /, **settings: Any) -> Scenario:
    """A built-in scenario by name, or the `scenario` of a Python file.

    Args:
        source: A name that `careb list` shows, or the path of a file.
        **settings: They fill the arguments of a `scenario` function first, and the rest go to `Scenario.set`.

    Example:
        >>> load_scenario("town", size=12, rounds=3)
        <Scenario 'town': Village, 12 agents, 3 rounds>
    """
    scenario, rest = load_written(source, settings)
    return scenario.set(rest) if rest else scenario


def load_written(source: str | Path, settings: Mapping[str, Any]) -> tuple[Scenario, dict[str, Any]]:
    """The scenario as its file gives it, and the settings that were not arguments of its function."""
    scenario, rest = load(source, "scenario", Scenario, settings)
    if used := {key: value for key, value in settings.items() if key not in rest and isinstance(value, _PLAIN)}:
        scenario = scenario.replace(arguments=used)
    return from_file(scenario, locate(source, "scenario").resolve()), rest


def load(source: str | Path, variable: str, kind: type[T], settings: Mapping[str, Any]) -> tuple[T, dict[str, Any]]:
    """The file's `variable`, called with those settings that it takes if it is a function; and the other settings."""
    path = locate(source, variable)
    with _users_code(path):
        namespace = vars(_execute(path))
    if variable not in namespace:
        example = "[...]" if kind is object else f"{variable.capitalize()}(...)"
        found = [name for name, value in namespace.items() if kind is not object and isinstance(value, kind)]
        fix = f"Rename {found[0]!r} to {variable!r}." if found else f"Add: {variable} = {example}"
        if not found and (others := [name for name in _COMMANDS if name in namespace]):
            fix = f"It defines {others[-1]!r}, which `careb {_COMMANDS[others[-1]]}` runs."
        raise InputError(f"{path.name} defines no {variable!r}. {fix}")
    made, rest = namespace[variable], dict(settings)
    if inspect.isfunction(made):
        arguments = _arguments(made, rest)
        with _users_code(path):
            made = made(**arguments)
    if not isinstance(made, kind):
        raise InputError(
            f"In {path.name}, {variable!r} gives a {type(made).__name__}. Make it a {variable.capitalize()}."
        )
    return made, rest


def locate(source: str | Path, variable: str) -> Path:
    """The file that a built-in name or a path means."""
    path, built_in = Path(source), shipped(variable)
    if isinstance(source, str) and source in built_in:
        return built_in[source]
    path = nearby(path)
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"There is no file {path}. Check the path, or see `careb list` for built-in names.")
        if Path(f"{source}.py").is_file():
            raise InputError(f"Unknown {variable} {str(source)!r}. Did you mean {source}.py?")
        for other, command in _COMMANDS.items():
            if source in shipped(other):
                raise InputError(f"{source} is no {variable}. Run it with `careb {command}`.")
        raise unknown(variable, str(source), built_in)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Keep data in a file that the {variable} reads.")
    return path


def nearby(path: Path, exists: Callable[[Path], bool] = Path.is_file) -> Path:
    """The path or, if there is no such file, the file of that name beside the one that is being loaded."""
    if not exists(path) and _LOADING and exists(_LOADING[-1] / path):
        return _LOADING[-1] / path
    return path


def _execute(path: Path) -> types.ModuleType:
    source = path.read_bytes()
    if source.startswith((b"\xff\xfe", b"\xfe\xff")):  # Windows PowerShell saves UTF-16.
        source = source.decode("utf-16").encode()
    if b"\0" in source:
        raise InputError("it is not a Python file. To read a run, use `careb show`.")
    try:
        tree = ast.parse(source, str(path))
    except SyntaxError as error:
        fix = "Save it as UTF-8." if "utf-8" in str(error).lower() else "Correct it and try again."
        raise InputError(f"{error.msg}, at line {error.lineno}. {fix}") from None
    module = types.ModuleType(f"careb_file_{hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]}")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module  # Pydantic and dataclasses look their module up there.
    exec(compile(tree, module.__file__, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _users_code(path: Path) -> Iterator[None]:
    """Let the file import its neighbours, as a script can, and turn whatever it raises into one line."""
    folder = str(path.resolve().parent)
    sys.path.append(folder)
    _LOADING.append(Path(folder))
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load {path.name}: {explain(error)}") from error
    finally:
        sys.path.remove(folder)
        _LOADING.pop()


def _arguments(function: Callable[..., Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Take the function's own arguments out of the settings, typed by its annotations or defaults."""
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if name in settings:
            arguments[name] = _typed(parameter, settings.pop(name))
        elif parameter.default is parameter.empty:
            raise InputError(f"{function.__name__}() needs {name}. Give it with --set {name}=VALUE.")
    return arguments


def _typed(parameter: inspect.Parameter, value: Any) -> Any:
    hint = parameter.annotation
    if hint is parameter.empty or isinstance(hint, str):
        hint = Any if parameter.default in (None, parameter.empty) else type(parameter.default)
    if not isinstance(value, str) and get_origin(hint) is not Annotated:  # Bounds hold for any value.
        return value
    if hint is Any:
        parsed = list(readings(value))[-1]
        return value if parsed == [value.strip()] else parsed
    problem = ""
    for reading in readings(value):
        try:
            return TypeAdapter(hint).validate_python(reading)
        except ValidationError as error:
            message = error.errors()[0]["msg"].replace("Input should", "it should")
            problem = problem or re.sub(r"\d{5,}", lambda number: f"{int(number[0]):,}", message)
        except PydanticUserError:
            problem = "it cannot be given as text"
    raise InputError(f"{parameter.name} is {value!r}, but {problem}.")
