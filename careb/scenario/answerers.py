"""Who answers each of a scenario's questions, and the scenario with other answerers."""

from collections.abc import Callable, Iterator, Mapping

from careb.core.agent import Agent
from careb.core.model import Model
from careb.core.module import Module
from careb.scenario.changes import Alter
from careb.scenario.definition import S, Scenario, modules_off


def acts_with(scenario: Scenario, agent: Agent) -> Model | str:
    """Who answers the world's questions to an agent."""
    choice: Model | str = "scripted" if agent.policy is not None else agent.model or scenario.model
    return choice


def thinks_with(scenario: Scenario, agent: Agent, module: Module | None) -> Model | str:
    """Who answers one of an agent's modules or, with none, the questions that the nodes of its graph put."""
    if scenario.world.plays_for(agent, scenario.agents):
        return "rules"
    choice: Model | str = agent.model or (module and module.model) or scenario.model
    return choice


def thinkers(scenario: Scenario, agent: Agent) -> list[Model | str]:
    """Whoever may answer any step of an agent's but its actions."""
    off = modules_off(scenario, agent)
    found = [thinks_with(scenario, agent, module) for module in scenario.modules if module.name not in off]
    return found if scenario.wiring is None else [*found, thinks_with(scenario, agent, None)]


def successors(scenario: Scenario) -> dict[str, Module]:
    """Under one-call reflection: by a module's name, the module that always comes directly after it in the graph."""
    if scenario.reflection != "one-call":
        return {}
    from careb.cognition.graph import build  # LangGraph loads slowly, and reading a run needs none.
    from careb.cognition.wiring import targets

    ways = targets(build(scenario.modules, scenario.wiring)[0])
    modules = scenario.modules
    return {one.name: other for one in modules for other in modules if ways.get(one.name) == {other.name}}


def joined_with(scenario: Scenario, agent: Agent, first: Module, following: Mapping[str, Module]) -> Iterator[Module]:
    """The modules that may answer in one call with an agent's `first`. `following` are the scenario's `successors`."""
    who, off, module = thinks_with(scenario, agent, first), modules_off(scenario, agent), following.get(first.name)
    while isinstance(who, Model) and module is not None:  # A loop with no way out has been refused.
        if module.name not in off:
            if thinks_with(scenario, agent, module) != who:
                return
            yield module
        module = following.get(module.name)


def joins_modules(scenario: Scenario) -> bool:
    """Whether one call may answer several of some agent's modules."""
    following = successors(scenario)
    return any(
        any(joined_with(scenario, agent, module, following))
        for agent in (agents_named(scenario) if following else ())
        for module in scenario.modules
        if module.name not in modules_off(scenario, agent)
    )


def agents_named(scenario: Scenario) -> list[Agent]:
    """Its first agents, and what its forks have set of newcomers."""
    return [*scenario.agents, *(one.agent for one in scenario.interventions if isinstance(one, Alter))]


def map_agents(scenario: Scenario, change: Callable[[Agent], Agent]) -> Scenario:
    """The scenario with each of `agents_named` changed."""
    done = [one.replace(agent=change(one.agent)) if isinstance(one, Alter) else one for one in scenario.interventions]
    return scenario.replace(agents=list(map(change, scenario.agents)), **({"interventions": done} if done else {}))


def models_of(scenario: Scenario) -> list[Model]:
    """The language models that a run of it may call, each name once."""
    choices = [scenario.judge, *agents_models(scenario)]
    return list({model.name: model for model in choices if isinstance(model, Model)}.values())


def agents_models(scenario: Scenario) -> list[Model]:
    """Those that may answer for its agents. Two of one name may differ in their options."""
    choices: list[Model | str] = []
    for agent in agents_named(scenario):
        choices += [acts_with(scenario, agent), *thinkers(scenario, agent)]
    return list({id(model): model for model in choices if isinstance(model, Model)}.values())


def on_rules(scenario: Scenario) -> Scenario:
    """The scenario with no model anywhere."""
    return map_agents(scenario, lambda agent: agent.replace(model=None) if agent.model else agent).replace(
        model="rules",
        judge=None,
        reflection="per-module",
        newcomer_models=False,
        modules=[module.replace(model=None) for module in scenario.modules],
    )


def map_models(scenario: Scenario, change: Callable[[Model], Model]) -> Scenario:
    """The scenario with each of its language models changed."""

    def mapped(owner: S, *fields: str) -> S:
        changes = {f: change(model) for f in fields if isinstance(model := getattr(owner, f), Model)}
        return owner.replace(**changes) if changes else owner

    scenario = mapped(scenario, "model", "judge")
    if any(agent.model for agent in agents_named(scenario)):
        scenario = map_agents(scenario, lambda agent: mapped(agent, "model"))
    if any(module.model for module in scenario.modules):
        scenario = scenario.replace(modules=[mapped(module, "model") for module in scenario.modules])
    return scenario
