"""Training, fetching the radiograph network, and describing the stored cases again."""

from pathlib import Path

from dicom_node.service.pipeline.describing import schedule_describing
from dicom_node.service.pipeline.runner import Runner, taking_lane
from dicom_node.service.pipeline.training import schedule_training
from dicom_node.service.pipeline.workers import Pool
from dicom_node.service.progress import Progress
from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.state.history import PROGRESS
from dicom_node.service.state.problems import FAILED
from index.cases import KINDS, KindName
from index.errors import InputError
from index.files import make_folder


def train(site: Site, pool: Pool, progress: Progress) -> dict[KindName, str]:
    """What became of each kind, in one line."""
    with taking_lane(site, pool, jobs.UPKEEP) as runner:
        _describe(site, runner, progress)
        with site.database.write() as txn:
            for kind in KINDS:
                FAILED.clear(txn, "", "train", kind)
                jobs.schedule(txn, "train", jobs.UPKEEP, subject=kind)
        runner.drain("Training", progress)
    _raise_failure(site, "train")
    with site.database.read() as txn:
        return {kind: PROGRESS.need(txn, ("training", kind)) for kind in KINDS}


def reindex(site: Site, pool: Pool, progress: Progress) -> None:
    """Describe every case again from its stored piece of image. Searches go on meanwhile."""
    with taking_lane(site, pool, jobs.UPKEEP) as runner:
        _describe(site, runner, progress, everything=True)


def fetch_model(site: Site, pool: Pool, source: Path | None, progress: Progress) -> None:
    """A serving node brings its cases up to date in the background; otherwise that is done here."""
    from index.radiographs import fetch

    fetch.fetch_model(make_folder(site.model_dir), source)
    if site.is_serving():
        with site.database.write() as txn:
            schedule_describing(site, txn)
        return
    with taking_lane(site, pool, jobs.UPKEEP) as runner:
        _describe(site, runner, progress)
        with site.database.write() as txn:
            schedule_training(site, txn)
        runner.drain("Training", progress)


def _describe(site: Site, runner: Runner, progress: Progress, *, everything: bool = False) -> None:
    if not everything:
        runner.drain("Finishing earlier work", progress)
    with site.database.write() as txn:
        FAILED.clear(txn, "", "describe")
        schedule_describing(site, txn, everything=everything)
    runner.drain("Describing", progress)
    _raise_failure(site, "describe")


def _raise_failure(site: Site, task: jobs.Task) -> None:
    with site.database.read() as txn:
        for problem in FAILED.about(txn, "", task):
            raise InputError(
                f"could not {task} {problem.job.subject.split()[0]}s: {problem.reason}"
            )
