"""One-call reflection: modules that follow one another, and have the same model, are asked together.

The graph stays as it is. The first of their nodes makes the call, and each node then takes its own part of the reply.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_json

from careb.core.ask import Ask
from careb.core.event import Memory
from careb.core.member import Member, Moment
from careb.core.mind import Mind, ScratchMind
from careb.core.module import Module
from careb.engine.thinker import JointAsk, Thinker, by_rule, in_words
from careb.scenario.answerers import joined_with
from careb.store.format import CallRow


class Answered(NamedTuple):
    """An answer, and what a step records of how it came about."""

    answer: BaseModel
    mode: str
    calls: Sequence[CallRow] = ()
    dropped: int = 0


@dataclass
class Part:
    """One module's share of a call."""

    ask: Ask
    """As it was foreseen when the call was made."""
    answered: Answered
    inputs: list[str]
    recalled: Sequence[Memory] | None
    together: Mapping[str, Any]
    """The `call`, by its step in the journal, and the `modules` that it answered."""

    def fits(self, ask: Ask) -> bool:
        """False where what the module offers or shows depends on an earlier module's output."""
        foreseen, real = (to_json([one.options, one.sees], fallback=repr) for one in (self.ask, ask))
        return foreseen == real


def module_ask(thinker: Thinker, member: Member, mind: Mind, module: Module) -> Ask | None:
    """The module's question as the mind now stands, unless it has nothing to think about."""
    name, prompt = module.name, thinker.prompt_of(module.name)
    member.moment = Moment(f"before {name}", member.taken[name], question=partial(str, prompt))
    if (options := module.options(mind)) is None:
        return None
    ask = Ask(mind.name, name, prompt, module.output, module.rule, options=options, reads=module.reads)
    ask.sees = module.sees(mind)
    return ask


def joint_ask(thinker: Thinker, member: Member, mind: Mind, first: Ask) -> JointAsk | None:
    """A module's question together with those that can be foreseen after it, if there are any."""
    parts, scratch = [first], ScratchMind(member, mind)
    for module in joined_with(thinker.scenario, member.agent, thinker.modules[first.phase], thinker.successors):
        if module.name in member.asked_apart:
            break
        try:
            ask = module_ask(thinker, scratch.member, scratch, module)
        except Exception:  # It may need an output that is not there yet. A real fault shows again in its own turn.
            break
        parts += [ask] if ask else []
    return JointAsk.of(parts, partial(_by_rules, thinker, member, parts)) if len(parts) > 1 else None


def _by_rules(thinker: Thinker, member: Member, parts: Sequence[Ask], mind: Mind) -> BaseModel:
    """What the modules' rules would give one after another, for a dry run or a fallback."""
    scratch, outputs = ScratchMind(member, mind), {}
    for name in (part.phase for part in parts):
        module, own = thinker.modules[name], scratch.member
        own.leanings.begin(name)
        if (ask := module_ask(thinker, own, scratch, module)) is None:
            continue
        own.moment = Moment(name, own.taken[name], question=partial(in_words, ask))
        outputs[name] = scratch.notes[name] = by_rule(ask, scratch)
        own.moment = Moment(f"after {name}", own.taken[name] + 1, question=own.moment.question)
        module.apply(scratch, outputs[name])
        scratch.outputs = {**scratch.outputs, name: outputs[name]}
    return JointAsk.reply(parts, outputs)
