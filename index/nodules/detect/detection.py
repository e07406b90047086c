"""What the detector hands back."""

from dataclasses import dataclass

from index.volume import Point


@dataclass(frozen=True)
class Detection:
    centre_mm: Point
    diameter_mm: float  # an estimate; the segmenter measures it
    score: float  # 0 to 1. It orders detections, and is not a probability
