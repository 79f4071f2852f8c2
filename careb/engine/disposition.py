"""What modules have left in a mind, and what becomes of it when one is switched off."""

from collections.abc import Sequence
from copy import deepcopy

from careb.core.member import Leanings, Member
from careb.core.mind import Mind
from careb.core.module import Module


def clear_disposition(member: Member, mind: Mind) -> None:
    """Drop the regard and the desires that modules have set."""
    member.leanings, mind.desires = Leanings(), {}


def keep_only(on: Sequence[Module], member: Member, mind: Mind) -> None:
    """Off means off: what a lost or replaced module left behind goes with it."""
    kept = {m.name: mind.notes[m.name] for m in on if isinstance(mind.notes.get(m.name), m.output)}
    switched_off = member.noted_in.keys() - {module.name for module in on}
    replaced = mind.notes.keys() - kept.keys()
    for name in switched_off | replaced:
        member.state.pop(name, None)
    if kept.keys() != mind.notes.keys():
        mind.notes = kept
        _apply_again([m for m in on if m.name in kept and member.noted_in.get(m.name) == mind.round], member, mind)
    knew_ties, member.knows_ties = member.knows_ties, any(module.keeps_ties for module in on)
    if knew_ties and not member.knows_ties:
        member.ties.restart()


def _apply_again(modules: Sequence[Module], member: Member, mind: Mind) -> None:
    """Rebuild regard and desires from these modules alone. What they did to ties and state is done already."""
    state, ties = deepcopy(member.state), member.ties
    member.ties = deepcopy(ties)
    clear_disposition(member, mind)
    for module in modules:
        member.leanings.begin(module.name)
        module.apply(mind, mind.notes[module.name])
    member.leanings.end()
    member.ties = ties
    member.state.clear()
    member.state.update(state)
