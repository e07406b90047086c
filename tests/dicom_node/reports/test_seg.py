import copy
from dataclasses import replace

import numpy as np
import pytest
from highdicom import legacy
from msgspec import structs
from pydicom import uid

from dicom_node import synthetic
from dicom_node.reports.contents import Contents
from dicom_node.reports.seg import build_seg
from dicom_node.reports.sr import build_sr
from index.errors import InputError
from tests import validators
from tests.answers import (
    NODULES,
    answer,
    ball,
    ct,
    finding_on,
    header_of,
    nodule,
    radiograph,
    read,
    scan_of,
)


def contents_of(*findings):
    return Contents(findings[0].header, [answer(finding) for finding in findings])


def checked(data, tmp_path):
    (tmp_path / "seg.dcm").write_bytes(data)
    assert validators.dciodvfy_errors(tmp_path / "seg.dcm") == []
    return read(data)


def assert_outlines(seg, images, shapes, place_of=None):
    """Each frame, put back on the image that it names, gives exactly the masks that went in."""
    scan, uids = scan_of(images), [image.SOPInstanceUID for image in images]
    masks = np.zeros((len(shapes), *scan.voxels_zyx.shape), bool)
    shared = seg.SharedFunctionalGroupsSequence[0].get("SegmentIdentificationSequence")
    frames = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns)
    for groups, frame in zip(seg.PerFrameFunctionalGroupsSequence, frames, strict=True):
        (source,) = groups.DerivationImageSequence[0].SourceImageSequence
        place = place_of(source) if place_of else uids.index(source.ReferencedSOPInstanceUID)
        position = groups.PlanePositionSequence[0].ImagePositionPatient
        assert list(position) == pytest.approx(list(images[place].ImagePositionPatient))
        number = (shared or groups.SegmentIdentificationSequence)[0].ReferencedSegmentNumber
        masks[number - 1, place] = frame
    for mask, shape in zip(masks, shapes, strict=True):
        assert mask.any()
        assert np.array_equal(mask, ball(scan, shape.centre_mm, shape.diameter_mm).voxels_zyx)


def test_the_outlines_are_those_used_whatever_the_order_of_the_images(tmp_path):
    contents = contents_of(radiograph(), nodule(), nodule(1, "detected"))
    seg = checked(build_seg(contents, ct()[1::2] + ct()[::2]), tmp_path)
    assert_outlines(seg, ct(), NODULES)
    marked, detected = seg.SegmentSequence
    assert (marked.SegmentLabel, marked.SegmentAlgorithmType) == ("Nodule 1", "SEMIAUTOMATIC")
    assert detected.SegmentAlgorithmType == "AUTOMATIC"
    assert "not confirmed" in detected.SegmentLabel
    assert seg.FrameOfReferenceUID == ct()[0].FrameOfReferenceUID
    assert marked.TrackingUID.encode() in build_sr(contents)


@pytest.mark.parametrize(
    ("orientation", "corner_mm", "shear"),
    [
        ([-1, 0, 0, 0, -1, 0], (149.25, 149.25), 0),
        ([0, 1, 0, 1, 0, 0], (-149.25, -149.25), 0),
        ([1, 0, 0, 0, 1, 0], (-149.25, -149.25), 0.3),
        ([1, 0, 0, 0, 1, 0], (-77.25, 18.25), 0),
    ],
    ids=["prone", "transposed", "tilted", "at the corner"],
)
def test_other_geometries(orientation, corner_mm, shear, tmp_path):
    images = copy.deepcopy(ct())
    for image in images:
        z_mm = image.ImagePositionPatient[2]
        image.ImageOrientationPatient = orientation
        image.ImagePositionPatient = [corner_mm[0], round(corner_mm[1] + shear * z_mm, 3), z_mm]
    data = build_seg(contents_of(finding_on(images, NODULES[0])), images)
    assert_outlines(checked(data, tmp_path), images, NODULES[:1])


def test_an_outline_of_one_slice_on_headers_that_lack_much(tmp_path):
    shape = synthetic.SyntheticNodule((-75.0, 20.0, 5.0), 3.5)
    lacking = dict.fromkeys(("PatientSex", "StudyID", "SliceThickness", "FrameOfReferenceUID"))
    headers = [read(header_of(image, **lacking)) for image in ct()]
    seg = checked(build_seg(contents_of(finding_on(ct(), shape)), headers), tmp_path)
    assert seg.NumberOfFrames == 1
    assert_outlines(seg, ct(), [shape])


def test_a_multi_frame_source_is_named_frame_by_frame(tmp_path):
    enhanced = legacy.LegacyConvertedEnhancedCTImage(copy.deepcopy(ct()), "2.25.1", 1, "2.25.2", 1)
    heights = [float(image.ImagePositionPatient[2]) for image in ct()]
    places = [
        heights.index(groups.PlanePositionSequence[0].ImagePositionPatient[2])
        for groups in enhanced.PerFrameFunctionalGroupsSequence
    ]
    source = structs.replace(
        nodule().case.source, series_uid="2.25.1", instance_uid="2.25.2", frame=15
    )
    finding = replace(nodule(), case=structs.replace(nodule().case, source=source))
    seg = checked(build_seg(contents_of(finding), [enhanced]), tmp_path)
    assert_outlines(seg, ct(), NODULES[:1], lambda item: places[item.ReferencedFrameNumber - 1])
    (instance,) = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert instance.ReferencedSOPInstanceUID == "2.25.2"
    assert instance.ReferencedSOPClassUID == uid.LegacyConvertedEnhancedCTImageStorage


def test_each_series_has_a_seg_of_its_own():
    other = synthetic.ct_study("QUERY-1", NODULES, slices=12, slice_mm=4)
    for image in other:
        image.StudyInstanceUID = ct()[0].StudyInstanceUID
    contents = contents_of(nodule(), finding_on(other, NODULES[1]))
    series_uid = other[0].SeriesInstanceUID
    assert contents.nodule_series == [ct()[0].SeriesInstanceUID, series_uid]
    seg = read(build_seg(contents, other))
    assert_outlines(seg, other, NODULES[1:])
    assert seg.SegmentSequence[0].SegmentLabel == "Nodule 2"
    assert seg.SOPInstanceUID == contents.instance_uid("seg", series_uid)
    assert seg.SOPInstanceUID != contents.instance_uid("seg")


def test_no_nodule_gives_no_seg_and_no_slice_an_error():
    assert build_seg(contents_of(radiograph()), ct()) is None
    with pytest.raises(InputError, match="no longer there"):
        build_seg(contents_of(nodule()), ct()[:3])
