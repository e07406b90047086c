"""The names by which a user picks a way to rank nodules. Light to import."""

from index.search.library import Metric

METHODS = ("lookalike", "sdr", "ccbr", "cmr")
"""The default, then the paper's simple distance, classifier and class-membership retrieval."""

DISTANCES: tuple[Metric, ...] = ("canberra", "cityblock", "euclidean")
