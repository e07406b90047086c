import os
import time

import pytest

from dicom_node.service.pipeline import runner
from dicom_node.service.pipeline.mapping import in_order
from dicom_node.service.pipeline.work import Work
from dicom_node.service.pipeline.workers import WorkerLost, Workers
from dicom_node.service.progress import silent
from dicom_node.service.state import jobs
from dicom_node.service.tasks.retrying import retry
from index.errors import InputError
from tests import hospital


def test_a_crash_or_a_hang_costs_one_job():
    with Workers(1, timeout_seconds=5, niceness=0) as pool:
        crash, hang, fine = (
            pool.submit(os.abort),
            pool.submit(time.sleep, 600),
            pool.submit(abs, -1),
        )
        with pytest.raises(WorkerLost, match="crashed"):
            crash.result()
        with pytest.raises(WorkerLost, match="more than 5 seconds"):
            hang.result()
        assert fine.result() == 1


def test_a_library_error_does_not_quote_the_data(pool):
    with pytest.raises(InputError, match=r"^internal error: ValueError") as error:
        pool.submit(int, "Zebedee^Quill").result()
    assert "Zebedee" not in str(error.value)


def test_results_keep_their_order_and_little_is_in_flight(pool):
    taken = []
    results = in_order(pool, abs, (taken.append(number) or -number for number in range(500)))
    assert next(results) == (0, 0)
    assert len(taken) < 50
    assert [result for _, result in results] == list(range(1, 500))


def test_an_item_that_fails_or_kills_its_worker_costs_no_other_item(pool):
    programs = ["1"] * 100 + ["1/0", "__import__('os').abort()"] + ["1"] * 100
    results = [result for _, result in in_order(pool, eval, programs)]
    assert "ZeroDivisionError" in str(results[100])
    assert "crashed" in str(results[101])
    assert results[:100] == results[102:] == [1] * 100


def test_a_poisonous_job_is_set_aside_after_a_few_tries_until_retry(tmp_path, monkeypatch):
    node, tries = hospital.Installation(tmp_path).api, []

    def poison(site, txn, job):
        tries.append(job.attempts)
        return Work(os.abort, (), lambda txn, result: None)

    monkeypatch.setitem(runner._GATHER, "radiograph", poison)
    with node.site.database.write() as txn:
        jobs.schedule(txn, "radiograph", jobs.LIVE, "1.2", "1.2.3")
    with Workers(1, timeout_seconds=60, niceness=0) as pool:
        runner.Runner(node.site, pool, jobs.LIVE).drain("", silent)
    now = node.status()
    assert (tries, now["pending"], now["failed"]) == ([0, 1, 2, 3], 0, 1)
    assert "crashed" in now["latest_failed"][0]["reason"]
    assert retry(node.site) == 1
    assert (node.status()["pending"], node.status()["failed"]) == (1, 0)
