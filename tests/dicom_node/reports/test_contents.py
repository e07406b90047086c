import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from pydicom.uid import UID

from dicom_node.reports.contents import Contents
from dicom_node.reports.seg import build_seg
from dicom_node.reports.sheet import build_contact_sheet
from dicom_node.reports.sr import build_sr
from index.errors import InputError
from tests.answers import answer, ct, header_of, match, nodule, read


def usual(**changes):
    return replace(Contents(header_of(ct()[0]), [answer(nodule(), match())]), **changes)


def test_the_objects_have_the_uids_that_were_foretold():
    built = {
        "sr": build_sr(usual()),
        "seg": build_seg(usual(), ct()),
        "sheet": build_contact_sheet(usual()),
    }
    uids = set()
    for what, data in built.items():
        dataset = read(data)
        assert dataset.SOPInstanceUID == usual().instance_uid(what)
        assert dataset.SeriesInstanceUID == usual().series_uid(what)
        assert (dataset.Manufacturer, dataset.PatientID) == ("dicom-node", "QUERY-1")
        assert dataset.StudyInstanceUID == ct()[0].StudyInstanceUID
        uids |= {dataset.SOPInstanceUID, dataset.SeriesInstanceUID}
    assert len(uids) == 6
    assert all(UID(each).is_valid for each in uids)


def test_what_a_reader_cannot_see_changes_no_uid():
    same = [
        usual(header=header_of(ct()[5])),
        usual(answers=[answer(nodule(), match(distance=np.float32(0.12341)))]),
        usual(answers=[answer(nodule(), match(piece=b"picture"))]),
        usual(answers=[answer(replace(nodule(), marked_by=["1.2"]), match())]),
    ]
    assert {each.instance_uid() for each in same} == {usual().instance_uid()}


def test_whatever_a_reader_can_see_changes_the_uid():
    first = usual().answers[0]
    others = [
        usual(),
        usual(notes=["A note"]),
        usual(answers=[]),
        usual(header=header_of(ct()[0], PatientName="Corrected^Name")),
        usual(answers=[replace(first, method="cmr")]),
        usual(answers=[replace(first, model_version="2")]),
        usual(answers=[replace(first, finding=nodule(1))]),
        usual(answers=[replace(first, finding=nodule(0, "detected"))]),
    ]
    for change in ({"label": "benign"}, {"basis": "pathology"}, {"alias": "B"}, {"distance": 9}):
        others.append(usual(answers=[answer(nodule(), match(**change))]))
    assert len({each.instance_uid() for each in others}) == len(others)


def test_new_matches_do_not_send_the_same_outline_again():
    assert usual(answers=[answer(nodule())]).instance_uid("seg") == usual().instance_uid("seg")


def test_a_finding_is_never_filed_under_another_study():
    with pytest.raises(ValueError, match="another study"):
        build_sr(usual(header=header_of(ct()[0], StudyInstanceUID="1.2.3")))
    with pytest.raises(InputError, match="no readable image"):
        build_sr(usual(header=b"", answers=[]))


def test_a_uid_costs_no_heavy_import():
    code = "import sys, dicom_node.reports.contents; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"highdicom", "scipy", "pydicom.sr"} & set(modules)
