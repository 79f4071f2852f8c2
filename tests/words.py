"""The words of prompts by their keys, for tests that should survive a rewording. Only the snapshot spells them out."""

from contextlib import contextmanager
from functools import cache
from string import Formatter

import pytest

import careb
from careb.llm.parsing import Unreadable


@cache
def _wording():
    return careb.load_scenario("hamlet").wording()


def words(key, /, **values):
    """A template of the frame, the village or a standard module, filled in."""
    return _wording()[key].format(**values)


def fixed_words(key):
    """The longest stretch of a template that has no placeholder."""
    return max((text for text, *_ in Formatter().parse(_wording()[key])), key=len)


@contextmanager
def refused(reason):
    """Expects a reply to be refused. `reason` is the key of a problem, and then any facts that it should give."""
    problem, *facts = reason.split()
    with pytest.raises(Unreadable) as error:
        yield
    assert error.value.phrase.key == f"frame.problem.{problem}"
    assert all(fact in str(error.value) for fact in facts)
