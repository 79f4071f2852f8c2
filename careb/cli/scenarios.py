"""Commands that list, create and show scenarios without running them."""

import ast
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from careb.cli.options import Json, ScenarioName, Set, quietly, settings, typed
from careb.cli.output import print_json, print_table, say, suggest
from careb.core.errors import InputError
from careb.formatting.text import count, printable

if TYPE_CHECKING:
    from careb.scenario.definition import Scenario


def list_(json: Json = False) -> None:
    """List the built-in scenarios, suites, audits and recordings."""
    from careb.scenario.shipped import recordings, shipped

    kinds = {"scenarios": "scenario", "suites": "study", "audits": "audit"}
    found = {
        kind: {name: _docstring_line(path) for name, path in shipped(variable).items()}
        for kind, variable in kinds.items()
    }
    found["recordings"] = {name: _recording_line(path) for name, path in recordings().items()}
    if json:
        print_json(found)
        return
    for kind, entries in found.items():
        if entries:
            say(kind.capitalize(), "bold")
            print_table(entries.items())
    suggest("run", "village")


def _docstring_line(path: Path) -> str:
    return (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]


def _recording_line(path: Path) -> str:
    from careb.store.reader import RunFile

    meta = RunFile(path).meta()
    scenario = meta.stages[0]["scenario"]
    model = scenario["model"]["$model"].partition(":")[2]
    return f"{count(scenario['rounds'], 'round')} of {scenario['name']} played by {model} under careb {meta.careb}."


def new(file: Annotated[Path, Argument(metavar="FILE", help="The Python file to create.")]) -> None:
    """Write a commented scenario file to start from."""
    file = file if file.suffix == ".py" else file.with_name(file.name + ".py")
    if file.stem == "careb":
        raise InputError("A file named careb.py would hide careb itself from your scripts. Choose another name.")
    template = Path(__file__).with_name("starter.py.txt").read_text(encoding="utf-8")
    name = "".join(c for c in typed(file.stem) if c.isalnum() or c in "-_")[:80] or "society"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as handle:
            handle.write(template.replace("NAME", name).replace("FILE", f"{name}.py"))
    except OSError as error:
        raise InputError(f"Cannot create {file}: {error.strerror}. Choose another name.") from None
    say(f"Wrote {file}.")
    suggest("run", file)


def graph(scenario: ScenarioName, set_: Set = None, json: Json = False) -> None:
    """Print the graph that each agent runs, as Mermaid."""
    with quietly():
        drawn = _load(scenario, set_).graph().get_graph()
    mermaid = drawn.draw_mermaid(with_styles=False)
    if json:
        edges = [
            {"source": edge.source, "target": edge.target, "conditional": edge.conditional} for edge in drawn.edges
        ]
        print_json({"nodes": list(drawn.nodes), "edges": edges, "mermaid": mermaid})
    else:
        print(printable(mermaid.rstrip()))


def templates(scenario: ScenarioName, set_: Set = None, json: Json = False) -> None:
    """Print every template that a model may read, by the key that --set takes."""
    wording = _load(scenario, set_).wording()
    if json:
        print_json(wording)
        return
    for key, text in wording.items():
        say(f"{key} = {text}", highlights={r"^.*?(?= = )": "bold"})


def _load(source: str, pairs: list[str] | None) -> "Scenario":
    from careb.scenario.files import load_scenario

    with quietly():
        return load_scenario(source, **settings(pairs))
