"""Societies of cognitive agents, with results that survive review."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from careb.core.version import __version__ as __version__

if TYPE_CHECKING:
    from careb.analysis.analysis import Analysis as Analysis
    from careb.analysis.analysis import analyze as analyze
    from careb.analysis.compare import compare as compare
    from careb.core.agent import Agent as Agent
    from careb.core.ask import Ask as Ask
    from careb.core.errors import CarebError as CarebError
    from careb.core.errors import InputError as InputError
    from careb.core.errors import Paused as Paused
    from careb.core.event import Event as Event
    from careb.core.mind import Mind as Mind
    from careb.core.model import Model as Model
    from careb.core.module import AgentState as AgentState
    from careb.core.module import Module as Module
    from careb.core.presentation import Presentation as Presentation
    from careb.core.society import Society as Society
    from careb.runs.asking.question import Question as Question
    from careb.runs.run import Run as Run
    from careb.runs.run import estimate as estimate
    from careb.runs.run import run as run
    from careb.runs.streaming import stream as stream
    from careb.scenario.agent_tables import load_agents as load_agents
    from careb.scenario.definition import Scenario as Scenario
    from careb.scenario.files import load_scenario as load_scenario
    from careb.studies.audit import Audit as Audit
    from careb.studies.audit import Claim as Claim
    from careb.studies.audit import Perturbation as Perturbation
    from careb.studies.results import Results as Results
    from careb.studies.study import Study as Study
    from careb.worlds.base import World as World

# Imported on first use, so that `careb --help` loads no heavy library.
_HOMES = {
    "analysis.analysis": ["Analysis", "analyze"],
    "core.agent": ["Agent"],
    "core.ask": ["Ask"],
    "core.errors": ["CarebError", "InputError", "Paused"],
    "core.event": ["Event"],
    "core.mind": ["Mind"],
    "core.model": ["Model"],
    "core.module": ["Module"],
    "core.presentation": ["Presentation"],
    "runs.asking.question": ["Question"],
    "core.society": ["Society"],
    "core.state": ["AgentState"],
    "worlds.base": ["World"],
    "runs.run": ["Run", "estimate", "run"],
    "runs.streaming": ["stream"],
    "scenario.agent_tables": ["load_agents"],
    "scenario.definition": ["Scenario"],
    "scenario.files": ["load_scenario"],
    "studies.audit": ["Audit", "Claim", "Perturbation"],
    "analysis.compare": ["compare"],
    "studies.results": ["Results"],
    "studies.study": ["Study"],
}

if not TYPE_CHECKING:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"careb.{home}"), name)
        if name in ("arms", "cognition", "metrics", "perturb", "testing", "worlds"):
            return import_module(f"careb.{name}")
        raise AttributeError(f"module 'careb' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
