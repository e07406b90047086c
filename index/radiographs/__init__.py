"""Radiographs: barcodes, classes and ranking."""
