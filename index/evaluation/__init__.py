"""Folds, scores and the evaluation report."""
