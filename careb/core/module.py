"""One step of cognition, and the state that the steps of an agent's graph hand on."""

import operator
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, TypedDict

from pydantic import BaseModel

from careb.core.agent import Agent
from careb.core.ask import THINKING, Ask, Options
from careb.core.mind import Mind
from careb.core.model import ModelChoice
from careb.core.settings import Settings
from careb.formatting.text import outline


class Module(Settings):
    """One step of an agent's thinking. Subclass it, give it a name, an output and a prompt, and write `rule`.

    It runs for each agent at the end of each round, unless the scenario's `wiring` says otherwise. All agents share
    the instance, so keep what it knows of one agent in `mind.state[self.name]`.

    Attributes:
        name: One word, by which it is switched off and its output is found.
        output: The pydantic model that its rule or a language model fills in.
        prompt: The question that a model is asked. It is the template NAME.prompt.
        title: Heads the output in later prompts. If empty, the name does.
        heading: Heads the output in traces, if the title should not.
        inputs: The modules whose outputs its prompt shows. None is all that are on, its own last output included.
        reads: What its prompt shows of the agent's own thinking, as for `Ask.reads`.
        acts_through: The name of a later module that digests its output. While that one is on, the prompts for
            actions show only that one's output.
        keeps_ties: An agent knows its ties only while such a module is on. The viewer quotes the docstring of its
            `rule`, to say how ties move.
        templates: Further texts by key, for `Mind.phrase`. That of the key "scale" follows the title in later prompts.
        wordings: By the name of a wording, its own texts in other words or in another language.
        template_prefix: How the keys of its templates begin, if not with its name.
        model: Answers this module in place of the scenario's model.

    Example:
        >>> class Mood(BaseModel):
        ...     level: int
        >>> class Cheer(Module):
        ...     name, output, prompt = "cheer", Mood, "How cheerful are you, from 1 to 5?"
        ...
        ...     def rule(self, mind):
        ...         return Mood(level=4)
        >>> hamlet = careb.load_scenario("hamlet", rounds=1, modules=[Cheer()])
        >>> careb.run(hamlet).trace("An")[-1].output
        {'level': 4}
    """

    name: ClassVar[str]
    output: ClassVar[type[BaseModel]]
    prompt: ClassVar[str]
    title: ClassVar[str] = ""
    inputs: ClassVar[tuple[str, ...] | None] = None
    reads: ClassVar[Collection[str]] = THINKING
    keeps_ties: ClassVar[bool] = False
    heading: ClassVar[str] = ""
    templates: ClassVar[Mapping[str, str]] = {}
    template_prefix: ClassVar[str] = ""
    wordings: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    acts_through: ClassVar[str] = ""

    model: ModelChoice | None = None

    def check(self, agents: Sequence[Agent]) -> None:
        """Raise `InputError` if an agent's traits do not suit this module."""

    def sees(self, mind: Mind) -> Mapping[str, Any]:
        """What its prompt shows besides the agent's facts, events and inputs."""
        return {}

    def options(self, mind: Mind) -> Options | None:
        """By field, the choices of a value or the keys of a `dict`. Return None if there is nothing to think about."""
        return {}

    @abstractmethod
    def rule(self, mind: Mind) -> Any:
        """The output without a model: an `output`, or a dict of its fields."""

    def apply(self, mind: Mind, output: Any) -> None:
        """Carry the output into the agent's ties, regard, desires or state, whoever produced it."""

    def prompt_note(self, mind: Mind, output: Any, reads: Collection[str]) -> Mapping[str, Any]:
        """What later prompts show of its output, as plain data. By default they show all of it.

        Args:
            mind: The agent's mind.
            output: Its latest output.
            reads: Those parts of the agent's thinking that the question asks for. See `Ask.reads`.
        """
        note: dict[str, Any] = output.model_dump(mode="json")
        return note

    def trace_lines(self, output: Any) -> Iterable[str]:
        """How a trace tells one output. The lines are stored in the run file, so reading needs none of your code."""
        return outline(output.model_dump(mode="json"))

    def measure_pairs(self, output: Any) -> Mapping[str, Mapping[str, float | None]]:
        """The numbers in one output that are about other agents, as in {"Bo": {"trust": 4}}, for the `pairs` table.

        A fallback, or a name that is no agent's, gives no row.
        """
        return {}


class AgentState(TypedDict):
    """One agent's work in one pass through its graph. A node takes it, and returns the keys that it changes.

    If a node changes a module's output or the answer, the change takes effect and is recorded as a further step. The
    world sees a tie that is set on the way to an action once that batch of questions is answered. Branches that fan
    out take turns.

    Attributes:
        mind: What the agent knows and feels.
        ask: The world's question, or None when the agent reflects at the end of the round.
        outputs: What the nodes so far have made, by name. A module's output is under the module's name. What a node
            returns here is added to the rest.
        answer: What the world is told, once the node `act` has run.

    Example:
        >>> def count_gifts(state: AgentState):
        ...     return {"outputs": {"gifts": sum(event.kind == "gift" for event in state["mind"].events)}}
    """

    mind: Mind
    ask: Ask | None
    outputs: Annotated[dict[str, Any], operator.or_]
    answer: Any
