"""The four CAREB modules, after Ji et al., *Emergent Relational Order in LLM Agent Societies*."""

from careb.cognition.bdi import BDI
from careb.cognition.empathy import Empathy
from careb.cognition.ethics import Ethics
from careb.cognition.identity import Identity
from careb.cognition.placebo import Placebo

__all__ = ["BDI", "Empathy", "Ethics", "Identity", "Placebo"]
