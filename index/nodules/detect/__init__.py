"""Finding the lungs in a scan, and the nodules in the lungs."""

from index.nodules.detect.lungs import Lungs, find_lungs

__all__ = ["Lungs", "find_lungs"]
