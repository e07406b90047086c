"""The failures that a command's own jobs met."""

from itertools import takewhile

from dicom_node.service.site import Site
from dicom_node.service.state.problems import FAILED, ProblemList


def failures_since(
    site: Site, lane: str, began: float, problems: ProblemList = FAILED
) -> list[str]:
    with site.database.read() as txn:
        recent = list(takewhile(lambda problem: problem.at >= began, problems.latest(txn)))
    return [
        f"study {site.aliases.study(problem.job.study_uid) or 'unknown'}: {problem.reason}"
        for problem in reversed(recent)
        if problem.job.lane == lane
    ]
