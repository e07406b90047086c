"""Finding the lungs in a scan, and the nodules in the lungs."""

from index.nodules.detect.detection import Detection
from index.nodules.detect.lungs import Lungs, find_lungs
from index.volume import Volume

__all__ = ["THRESHOLD", "VERSION", "Detection", "Lungs", "detect", "find_lungs"]

VERSION = "blobs-net-1"
THRESHOLD = 0.5


def detect(
    scan: Volume,
    lungs: Lungs | None = None,
    *,
    threshold: float = THRESHOLD,
    fold: int | None = None,
) -> list[Detection]:
    """The nodules that score `threshold` or more, the likeliest first. No lungs, no nodules.

    With `fold`, the search is by the one network that never saw that fold's patients.
    """
    lungs = lungs or find_lungs(scan)
    if lungs is None:
        return []
    # These bring in numba and onnxruntime, which a query with a seed should not wait for.
    from index.nodules.detect.network import shipped_judge
    from index.nodules.detect.search import search

    return [one for one in search(scan, lungs, shipped_judge(fold)) if one.score >= threshold]
