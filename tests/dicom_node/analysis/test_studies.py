import csv
import io
import pickle
from dataclasses import replace

import highdicom
import msgspec
import numpy as np
import pydicom
import pytest
from pydicom.uid import generate_uid

from dicom_node import config
from dicom_node.analysis import analyse_ct_study, analyse_seed, study_from_files
from dicom_node.analysis.types import Detection, Detections
from dicom_node.imaging.ct import read_folder
from dicom_node.synthetic import SyntheticNodule, ct_study
from index import nifti
from index.errors import InputError
from index.nodules.nodule import Nodule
from index.nodules.segment import segment
from tests import ct_files, needs
from tests.ct_files import changed
from tests.mark_files import ball, gsps, rings, rtstruct, scoord, seg, sr

LARGE, SMALL = np.array([-75.0, 20.0, 15.0]), np.array([70.0, -20.0, -15.0])
X = np.array([1.0, 0, 0])
CT = ct_study(
    "STUDY", [SyntheticNodule(tuple(LARGE), 16), SyntheticNodule(tuple(SMALL), 10)], slices=36
)
DETECT, MARKS_ONLY = config.Analysis(), config.Analysis(detect=False)


@pytest.fixture
def study_of(tmp_path):
    def study_of(*objects):
        (study,) = study_from_files(ct_files.write(objects, tmp_path))
        return study

    return study_of


def near(finding, centre_mm):
    return np.linalg.norm(finding.case.centre_mm - centre_mm) < 2


def with_detections(study, *centres_mm):
    """As if an earlier run had found just these."""
    (key,) = analyse_ct_study(study, DETECT).detections
    return replace(study, detections={key: [Detection(tuple(at), 10, 0.9) for at in centres_mm]})


def texts(analysis, level):
    return [note.text for note in analysis.notes if note.level == level]


def test_detections_become_findings_largest_first(study_of):
    analysis = analyse_ct_study(with_detections(study_of(*CT), SMALL, LARGE, LARGE + 3 * X), DETECT)
    large, small = analysis.findings
    assert near(large, LARGE) and near(small, SMALL) and not analysis.notes
    assert (large.case.origin, large.case.detection_score, large.marked_by) == ("detected", 0.9, ())
    assert small.case.id == f"{CT[0].SeriesInstanceUID}#2"
    assert (small.case.patient_id, small.case.study_uid) == ("STUDY", CT[0].StudyInstanceUID)
    assert analysis.searched and analysis.slice_thickness_mm == 2
    assert pickle.loads(pickle.dumps(analysis)).findings[0].case == large.case

    header = pydicom.dcmread(io.BytesIO(large.header))
    assert header.SOPInstanceUID == large.case.source.instance_uid
    to_patient = highdicom.spatial.ImageToReferenceTransformer.for_image(header)
    point = to_patient(np.array([large.case.source.column_row]))[0]
    assert np.all(np.abs(point - large.case.centre_mm) <= [1e-3, 1e-3, 1])


def test_stored_detections_hold_only_for_the_same_voxels(study_of):
    first = analyse_ct_study(study_of(*CT), DETECT)
    stored = msgspec.msgpack.decode(msgspec.msgpack.encode(first.detections), type=Detections)
    assert stored == first.detections
    corrected = ct_files.reread(CT[3])
    ct_files.with_pixels(corrected, corrected.pixel_array + 1, 12)
    second = analyse_ct_study(study_of(*CT[:3], corrected, *CT[4:]), DETECT)
    assert not second.detections.keys() & stored.keys()


def test_a_persons_mark_confirms_a_detection_and_a_machines_does_not(study_of):
    click = sr(CT, scoord(CT, "POINT", SMALL))
    automatic = seg(CT, ball(CT, LARGE, 16), algorithm="AUTOMATIC")
    study = with_detections(study_of(*CT, click, automatic), SMALL, LARGE)
    analysis = analyse_ct_study(study, DETECT)
    marked, detected = analysis.findings
    assert near(marked, SMALL) and marked.case.origin == "mark"
    assert marked.marked_by == (click.SOPInstanceUID,)
    assert near(detected, LARGE) and detected.case.origin == "detected" and not detected.marked_by


def test_several_marks_of_one_nodule_are_one_finding(study_of):
    marks = [
        seg(CT, ball(CT, LARGE, 12)),
        seg(CT, ball(CT, LARGE, 16)),
        rtstruct(CT, rings(CT, LARGE, 21)),
        gsps(CT, ("CIRCLE", LARGE, LARGE + 15 * X)),
        gsps(CT, ("ARROW", LARGE + 12 * X, LARGE + 40 * X)),
    ]
    (finding,) = analyse_ct_study(study_of(*CT, *marks), MARKS_ONLY).findings
    assert set(finding.marked_by) == {mark.SOPInstanceUID for mark in marks}
    assert Nodule.from_bytes(finding.piece).mask.voxels_zyx.sum() == ball(CT, LARGE, 16).sum()


REFUSED = {
    "spine": (gsps(CT, ("POINT", (0, 62, 1))), "outside the lungs"),
    "room": (gsps(CT, ("POINT", (-140, -140, 1))), "outside the lungs"),
    "ruler": (gsps(CT, ("POLYLINE", LARGE - 70 * X, LARGE + 210 * X)), "280 mm across"),
    "ruler through a nodule": (
        gsps(CT, ("POLYLINE", SMALL - 50 * X, SMALL + 50 * X)),
        "far larger",
    ),
    "outline in the heart": (seg(CT, ball(CT, (0, -40, 1), 14)), "outside the lungs"),
    "outline in clear lung": (seg(CT, ball(CT, (-90, -30, -20), 14)), "clear lung"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_mark_that_is_on_no_nodule_is_refused_with_its_reason(study_of, name):
    mark, reason = REFUSED[name]
    analysis = analyse_ct_study(study_of(*CT, mark), MARKS_ONLY)
    (note,) = analysis.notes
    assert not analysis.findings and reason in note.text
    assert (note.subject_uid, note.level) == (mark.SOPInstanceUID, "skipped")


def test_a_mark_without_its_images_waits(study_of):
    analysis = analyse_ct_study(study_of(seg(CT, ball(CT, LARGE, 16))), DETECT)
    assert [note.level for note in analysis.notes] == ["waiting"]
    assert analysis.header == b"" and not analysis.searched


def test_only_the_best_reconstruction_is_analysed(study_of):
    thick, reformat = ct_files.thickened(CT, 3), ct_files.coronal(CT)
    sharp = changed(CT, SeriesInstanceUID="1.1", ConvolutionKernel="BONE")
    scout = changed(CT[:1], SeriesInstanceUID="1.2", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    click = gsps(thick, ("POINT", LARGE))
    study = study_of(*thick, *reformat, *sharp, *scout, *CT, click)
    analysis = analyse_ct_study(with_detections(study, LARGE, SMALL), DETECT)
    assert analysis.analysed_series == [CT[0].SeriesInstanceUID]
    assert [finding.case.origin for finding in analysis.findings] == ["mark", "detected"]
    assert {it.case.source.series_uid for it in analysis.findings} == {CT[0].SeriesInstanceUID}
    reasons = {note.subject_uid: note.text for note in analysis.notes}
    assert "another reconstruction" in reasons[thick[0].SeriesInstanceUID] == reasons["1.1"]
    assert "reformat" in reasons[reformat[0].SeriesInstanceUID] and "scout" in reasons["1.2"]


def test_a_thin_part_does_not_stand_for_the_whole_lung(study_of):
    thick = ct_files.thickened(CT, 2)
    marks = [gsps(thick, ("POINT", centre)) for centre in (LARGE, SMALL)]
    analysis = analyse_ct_study(study_of(*thick, *CT[18:], *marks), MARKS_ONLY)
    assert [finding.case.source.slice_thickness_mm for finding in analysis.findings] == [2, 4]


def test_lungs_are_decided_from_the_images(study_of):
    belly = changed(CT, SeriesInstanceUID="1.3")
    for image in belly:
        pixels = image.pixel_array.copy()
        pixels[45:155, 15:185] = 1060
        ct_files.with_pixels(image, pixels, 12)
    analysis = analyse_ct_study(study_of(*belly), DETECT)
    assert texts(analysis, "skipped") == ["it shows no lungs"] and not analysis.searched
    assert pydicom.dcmread(io.BytesIO(analysis.header)).PatientID == "STUDY"
    mislabelled = changed(CT, BodyPartExamined="HEAD", FrameOfReferenceUID=generate_uid())
    assert analyse_ct_study(study_of(*mislabelled), DETECT).searched


@pytest.mark.parametrize(("damage", "cause"), [("missing", "missing"), ("cut", "truncated")])
def test_a_gap_at_one_nodule_fails_it_and_spares_the_other(study_of, damage, cause):
    images = changed(CT)
    marks = [gsps(images, ("POINT", centre)) for centre in (LARGE, SMALL)]
    if damage == "missing":
        del images[26]
    else:
        images[26].PixelData = images[26].PixelData[:1000]
    study = study_of(*images, *marks)
    analysis = analyse_ct_study(study, MARKS_ONLY)
    (finding,) = analysis.findings
    assert near(finding, SMALL) and near(analyse_seed(study, tuple(SMALL), DETECT), SMALL)
    assert any("gap in the series" in text and cause in text for text in texts(analysis, "failed"))
    with pytest.raises(InputError, match=f"gap in the series.*{cause}"):
        analyse_seed(study, tuple(LARGE), DETECT)


@pytest.mark.parametrize(("seed_mm", "cause"), [((0, 0, 500), "outside"), ((-140, -140, 0), "air")])
def test_a_bad_seed_is_refused(study_of, seed_mm, cause):
    with pytest.raises(InputError, match=cause):
        analyse_seed(study_of(*CT), seed_mm, DETECT)


@pytest.mark.parametrize(
    "form", [ct_files.signed, ct_files.mirrored, ct_files.transposed, ct_files.enhanced]
)
def test_one_series_in_many_forms_gives_one_finding(study_of, form):
    expected, found = (analyse_seed(study_of(*it), tuple(LARGE), DETECT) for it in (CT, form(CT)))
    assert found.case.centre_mm == pytest.approx(expected.case.centre_mm)
    for name, vector in expected.descriptors.items():
        np.testing.assert_allclose(found.descriptors[name], vector, rtol=1e-4, atol=1e-5)
    assert (found.case.source.frame is None) == (form is not ct_files.enhanced)


def rows_of(patient):
    with needs.data("cubes-native/cases.csv").open() as table:
        return [row for row in csv.DictReader(table) if row["patient_id"] == patient]


def seed_of(row):
    return tuple(float(row[f"seed_{axis}"]) for axis in "xyz")


@pytest.mark.parametrize("carrier", ["xml", "seg"])
@pytest.mark.parametrize("patient", [f"LIDC-IDRI-{number:04}" for number in (1, 3, 5, 6, 7, 10)])
def test_real_readers_marks_give_the_published_consensus(patient, carrier):
    (study,) = study_from_files([needs.data(f"ct/{patient}")])
    study = replace(study, mark_uids=[]) if carrier == "xml" else replace(study, lidc_xml=[])
    analysis = analyse_ct_study(study, MARKS_ONLY)
    assert len(analysis.findings) == len(rows_of(patient)) and not analysis.notes
    for row in rows_of(patient):
        found = min(
            analysis.findings,
            key=lambda it: np.linalg.norm(np.subtract(it.case.centre_mm, seed_of(row))),
        )
        expected = nifti.read_mask(needs.data("cubes-native") / row["mask"])
        mask = Nodule.from_bytes(found.piece).mask.onto(expected)
        np.testing.assert_array_equal(mask.voxels_zyx, expected.voxels_zyx)
        if carrier == "seg":
            assert len(found.marked_by) == 2 * int(row["readers"]) and found.case.label is None
        else:
            assert (found.case.label.name, found.case.label.basis) == (row["label"], "opinion")
            assert found.case.ratings == {name: float(row[name]) for name in list(row)[-8:]}


def test_a_slab_gives_the_same_nodule_as_the_whole_series():
    folder = needs.data("ct/LIDC-IDRI-0003/ct")
    (study,), whole = study_from_files([folder]), read_folder(folder)
    for seed_mm in map(seed_of, rows_of("LIDC-IDRI-0003")):
        nodule = Nodule.from_bytes(analyse_seed(study, seed_mm, DETECT).piece)
        expected = segment(whole, seed_mm, DETECT.segmenter)
        np.testing.assert_array_equal(nodule.mask.voxels_zyx, expected.mask.voxels_zyx)
        np.testing.assert_array_equal(nodule.image.voxels_zyx, expected.image.voxels_zyx)


@pytest.mark.parametrize(
    ("name", "thickness_mm"), [("LIDC-IDRI-0028", 2.5), ("philips-5mm", 5), ("siemens-8mm", 8)]
)
def test_real_series_without_marks_are_searched(name, thickness_mm):
    (study,) = study_from_files([needs.data(f"ct/{name}")])
    analysis = analyse_ct_study(study, DETECT)
    assert analysis.searched and analysis.slice_thickness_mm == thickness_mm
    assert not texts(analysis, "failed")


def test_a_real_nodule_is_detected():
    (study,) = study_from_files([needs.data("ct/LIDC-IDRI-0001/ct")])
    largest = analyse_ct_study(study, DETECT).findings[0].case
    assert np.linalg.norm(np.subtract(largest.centre_mm, seed_of(rows_of("LIDC-IDRI-0001")[0]))) < 5


def test_the_liver_and_its_marks_yield_no_nodule():
    (study,) = study_from_files([needs.data("marks/dcmqi_liver")])
    analysis = analyse_ct_study(study, DETECT)
    refused = {note.subject_uid for note in analysis.notes if "not on a lung nodule" in note.text}
    assert not analysis.findings and refused == set(study.mark_uids) and len(refused) == 3
