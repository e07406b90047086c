"""What the node holds and has yet to do. This reads counters only, and imports little."""

import time
from itertools import islice
from typing import Any

from dicom_node.archive.catalogue import CONTENTS, INSTANCES
from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.state.problems import FAILED, SKIPPED, ProblemList
from index.radiographs import methods
from index.store.cases import CASES
from index.store.database import Transaction

_LISTED = 20


def status(site: Site) -> dict[str, Any]:
    # The spool is read first: an object that leaves it meanwhile is in the catalogue by then.
    arrivals = site.spool.arrivals()
    with site.database.read() as txn:
        uncatalogued = {
            arrival.instance_uid or arrival.path.name
            for arrival in arrivals
            if not any(
                INSTANCES.get(txn, prefix + arrival.instance_uid) for prefix in ("", "unreadable ")
            )
        }
        results = CONTENTS.count(txn)
        return {
            "serving": site.is_serving(),
            "instances": INSTANCES.count(txn) - results + len(uncatalogued),
            "results": results,
            "cases": {kind: cases.count(txn) for kind, cases in CASES.items()},
            "pending": jobs.JOBS.count(txn) + len(arrivals),
            "outbox": sum(jobs.count(txn, jobs.outbox_lane(p.ae_title)) for p in site.config.peers),
            "failed": FAILED.count(txn),
            "skipped": SKIPPED.count(txn),
            "radiograph_method": _radiograph_method(site, txn),
            "models": {
                kind: model.version if (model := cases.model(txn)) else "built-in"
                for kind, cases in CASES.items()
            },
            "latest_failed": _latest(site, txn, FAILED),
            "latest_skipped": _latest(site, txn, SKIPPED),
        }


def _radiograph_method(site: Site, txn: Transaction) -> str:
    cases = CASES["radiograph"]
    if methods.has_network(site.model_dir):
        descriptor = site.models.radiographs.descriptor_of[methods.LEARNED]
        if cases.described_count(txn, descriptor) == cases.count(txn):
            return methods.LEARNED
    return methods.NO_DOWNLOAD


def _latest(site: Site, txn: Transaction, problems: ProblemList) -> list[dict[str, str]]:
    return [
        {
            "at": time.strftime("%Y-%m-%d %H:%M", time.localtime(problem.at)),
            "job": problem.job.task,
            "study": site.aliases.study(problem.job.study_uid),
            "reason": problem.reason,
        }
        for problem in islice(problems.latest(txn), _LISTED)
    ]
