"""Ranking nodules by their features: the paper's three methods, and the default."""
