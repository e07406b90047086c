"""Exact nearest neighbours over contiguous arrays."""
