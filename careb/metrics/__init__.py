"""What a world uses to declare its metrics, its propositions and its display."""

from careb.metrics.metric import Display, Evidence, Metric, Proposition, Reference, cosine, gini, mean, ratio
from careb.metrics.tables import Tables

__all__ = ["Display", "Evidence", "Metric", "Proposition", "Reference", "Tables", "cosine", "gini", "mean", "ratio"]
