"""Trains the learned segmenter: `python -m training.segmenter DATA_DIR`."""
