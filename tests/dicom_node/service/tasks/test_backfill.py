from datetime import date, time, timedelta

import numpy as np
import pytest

from dicom_node.archive.matching import matcher
from dicom_node.network.client import Answer
from dicom_node.service.tasks.backfill import Plan, is_wanted
from dicom_node.service.tasks.studies_of_peer import StudyWalk
from index.errors import InputError


def walked(studies, cap, since=None, until=None, ignoring=()):
    asked = []

    def find(keys):
        asked.append(keys)
        assert len(asked) < 6000
        matches = matcher(keys | dict.fromkeys(ignoring, ""))
        return Answer(list(filter(matches, studies))[:cap], False)

    walk = StudyWalk(find)
    walk.run(since, until)
    return walk


@pytest.mark.parametrize("seed", range(12))
def test_every_study_is_listed_whatever_the_silent_cap(seed):
    rng = np.random.default_rng(seed)
    days, times = (
        rng.choice([1, 30, 20000]),
        [[""], ["120000"], ["0800", "235959.5", "101010"]][seed % 3],
    )
    studies = [
        {
            "StudyInstanceUID": str(number),
            "StudyDate": f"{date(1975, 1, 1) + timedelta(int(rng.integers(days))):%Y%m%d}",
            "StudyTime": rng.choice(times),
            "PatientID": f"P{number}",
        }
        for number in range(60)
    ]
    walk = walked(studies, rng.choice([5, 20, 60, 1000]), ignoring=["StudyTime"] * (seed % 2))
    assert (len(walk.studies), walk.incomplete) == (60, [])


def test_dates_bound_the_walk_at_both_ends():
    studies = [
        {"StudyInstanceUID": day, "StudyDate": day}
        for day in ("20191231", "20200101", "20210101", "20210102")
    ]
    assert set(walked(studies, 9, date(2020, 1, 1), date(2021, 1, 1)).studies) == {
        "20200101",
        "20210101",
    }


def test_a_pacs_that_refuses_every_query_ends_the_walk():
    with pytest.raises(InputError, match="refuses even"):
        StudyWalk(lambda keys: Answer([], True)).run(None, None)


def test_what_no_query_can_separate_is_reported():
    alike = {"StudyDate": "20200101", "StudyTime": "120000", "PatientID": "P"}
    studies = [{"StudyInstanceUID": str(number), **alike} for number in range(9)]
    studies.append({"StudyInstanceUID": "other", **alike, "StudyDate": "20200505"})
    assert walked(studies, 5, date(2020, 1, 1)).incomplete == [
        "2020-01-01: more studies than the PACS lists in one answer"
    ]


@pytest.mark.parametrize(
    ("study", "modality", "part", "name", "wanted"),
    [
        ("", "DX", "HEAD", "", True),
        ("", "MR", "CHEST", "", False),
        ("", "CT", "", "", True),
        ("", "CT", "HEAD", "", False),
        ("CT Thorax Abdomen", "CT", "ABDOMEN", "", True),
        ("CT Chest", "CT", "CHEST", "Topogram 0.6", False),
    ],
)
def test_radiographs_and_ct_that_may_show_the_chest_are_pulled(study, modality, part, name, wanted):
    series = {"Modality": modality, "BodyPartExamined": part, "SeriesDescription": name}
    assert is_wanted({"StudyDescription": study}, series) is wanted


def test_allowed_hours_may_span_midnight():
    night, day = Plan(hours=(time(20), time(6))), Plan(hours=(time(6), time(20)))
    assert [night.allows(time(hour)) for hour in (5, 6, 19, 20)] == [True, False, False, True]
    assert [day.allows(time(hour)) for hour in (5, 6, 19, 20)] == [False, True, True, False]
