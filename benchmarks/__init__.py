"""Timings against peers, as ratios from interleaved runs."""
