"""The four CAREB modules, after Ji et al. (arXiv 2606.23764); a placebo for them; and the ways to recall."""

from careb.cognition.bdi import BDI
from careb.cognition.empathy import Empathy
from careb.cognition.ethics import Ethics
from careb.cognition.identity import Identity
from careb.cognition.memory import LastRounds, Recall, Retrieval
from careb.cognition.placebo import Placebo

__all__ = ["BDI", "Empathy", "Ethics", "Identity", "LastRounds", "Placebo", "Recall", "Retrieval"]
