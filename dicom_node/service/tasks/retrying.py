"""Giving failed work another try."""

from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.state.problems import FAILED


def retry(site: Site, *, dismiss: bool = False) -> int:
    """Queue every failed job again, or strike the failures off. Returns how many jobs."""
    with site.database.write() as txn:
        failed = {problem.job.key: problem.job for problem in FAILED.latest(txn)}
        # Reading the same bytes again cannot help: such an object must be sent anew.
        chosen = [job for job in failed.values() if dismiss or job.task != "read"]
        if not dismiss:
            chosen += [job for job in jobs.JOBS.scan(txn) if job.task == "send" and job.attempts]
        for job in chosen:
            FAILED.clear(txn, *job.key)
            if not dismiss:
                jobs.remove(txn, job)
                jobs.schedule(txn, job.task, job.lane, job.study_uid, job.subject)
    return len(chosen)
