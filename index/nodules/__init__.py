"""Lung nodules on CT: detection, segmentation, features and ranking."""
