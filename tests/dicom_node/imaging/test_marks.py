import highdicom
import numpy as np
import pytest
from pydicom import uid

from dicom_node.imaging.ct import assemble, slices_of
from dicom_node.imaging.files import read_header
from dicom_node.imaging.marks import Images, MissingImagesError, made_by_person, read_marks
from dicom_node.imaging.marks.lidc import composite, lidc_series_uid
from dicom_node.synthetic import ct_study
from tests import ct_files, needs
from tests.ct_files import dataset
from tests.mark_files import (
    ball,
    group,
    gsps,
    rings,
    rtstruct,
    scoord,
    scoord3d,
    seg,
    segment_reference,
    sr,
)

CT = ct_study("MARKS", slices=16, pixel_mm=2.0)
CENTRE, OTHER = np.array([-75.0, 21.0, 3.0]), np.array([61.0, -9.0, -5.0])
X, Y = np.eye(3)[:2]
BALL = ball(CT, CENTRE, 16)


def images_of(headers):
    return Images(assemble(one for header in headers for one in slices_of(header)))


@pytest.fixture
def read(tmp_path):
    def read(*objects, images=CT):
        paths = {path.stem: path for path in ct_files.write(objects, tmp_path)}
        return read_marks(paths, images_of(images))

    return read


def dice(mark, expected):
    voxels = mark.mask.onto(mark.stack.grid).voxels_zyx
    return 2 * np.sum(voxels & expected) / (voxels.sum() + expected.sum())


MASKS = {
    "binary": lambda: seg(CT, BALL),
    "with empty frames": lambda: seg(CT, BALL, omit_empty_frames=False),
    "fractional": lambda: seg(CT, 0.3 * ball(CT, CENTRE, 30) + 0.4 * BALL, "FRACTIONAL"),
    "label map": lambda: seg(
        CT, BALL.astype("u1"), "LABELMAP", transfer_syntax_uid=uid.RLELossless
    ),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_segmentation_gives_its_mask(read, name):
    (mark,), unused = read(MASKS[name]())
    assert dice(mark, BALL) == 1 and not unused


def test_cropped_frames_on_a_finer_grid(read):
    z, y, x = np.indices((21, 23, 25)) - np.reshape([10, 11, 12], (3, 1, 1, 1))
    volume = highdicom.Volume.from_attributes(
        array=(x**2 + y**2 + z**2 <= 64).astype("u1"),
        image_position=CENTRE - [12, 11, -10],
        image_orientation=[1, 0, 0, 0, 1, 0],
        pixel_spacing=[1, 1],
        spacing_between_slices=1,
        coordinate_system="PATIENT",
    )
    (mark,), _ = read(seg(CT, volume))
    assert dice(mark, BALL) == 1


@pytest.mark.parametrize("segments", [1, 2])
def test_two_nodules_are_two_marks_in_one_segment_or_two(read, segments):
    other = ball(CT, OTHER, 10)
    marks, _ = read(seg(CT, (BALL + segments * other).astype("u1"), segments=segments))
    small, large = sorted(marks, key=lambda mark: mark.mask.voxels_zyx.sum())
    assert dice(large, BALL) == dice(small, other) == 1


CONTOURS = {
    "structure set": lambda: rtstruct(CT, rings(CT, CENTRE, 16.4)),
    "2D": lambda: sr(CT, group(*(scoord(CT, "POLYLINE", *it) for it in rings(CT, CENTRE, 16.4)))),
    "3D": lambda: sr(CT, group(*(scoord3d(CT, "POLYGON", *it) for it in rings(CT, CENTRE, 16.4)))),
}


@pytest.mark.parametrize("name", CONTOURS)
def test_contours_give_a_mask(read, name):
    (mark,), _ = read(CONTOURS[name]())
    assert dice(mark, BALL) > 0.97


def test_a_contour_inside_another_is_a_hole(read):
    (mark,), _ = read(rtstruct(CT, [*rings(CT, CENTRE, 16.4), *rings(CT, CENTRE, 9)]))
    assert dice(mark, BALL & ~ball(CT, CENTRE, 9)) > 0.97


TAIL, BARBS = CENTRE + 30 * X, [CENTRE + 4 * X + 2 * Y, CENTRE, CENTRE + 4 * X - 2 * Y]
SEEDS = {
    "point": (sr(CT, scoord(CT, "POINT", CENTRE)), 0),
    "3D point": (sr(CT, scoord3d(CT, "POINT", CENTRE)), 0),
    "no observer": (sr(CT, scoord(CT, "POINT", CENTRE), observer=""), 0),
    "length": (sr(CT, group(scoord(CT, "POLYLINE", CENTRE - 7 * Y, CENTRE + 7 * Y))), 14),
    "circle": (gsps(CT, ("CIRCLE", CENTRE, CENTRE + 9 * X)), 18),
    "ellipse": (gsps(CT, ("ELLIPSE", *(CENTRE + it for it in (-9 * X, 9 * X, -Y, Y)))), 18),
    "ruler": (gsps(CT, ("POLYLINE", CENTRE - 7 * X, CENTRE + 7 * X)), 14),
    "text": (gsps(CT, ("TEXT", CENTRE)), 0),
    "compound arrow": (gsps(CT, ("ARROW", CENTRE, TAIL)), 0),
    "arrow of two lines": (gsps(CT, ("POLYLINE", TAIL, CENTRE), ("POLYLINE", *BARBS)), 0),
    "arrow of one line": (gsps(CT, ("POLYLINE", TAIL, CENTRE, *BARBS)), 0),
    "structure point": (rtstruct(CT, [[CENTRE]], "POINT"), 0),
}


@pytest.mark.parametrize("name", SEEDS)
def test_a_graphic_gives_its_centre(read, name):
    carrier, extent_mm = SEEDS[name]
    (mark,), unused = read(carrier)
    assert mark.centre_mm == pytest.approx(CENTRE, abs=1e-3) and not unused
    assert mark.extent_mm == pytest.approx(extent_mm, abs=1e-3)
    assert mark.heading == (pytest.approx(-X) if "arrow" in name else None)
    assert mark.marked_by == [carrier.SOPInstanceUID] and made_by_person(carrier)


def test_image_coordinates_agree_with_highdicom(read):
    images = ct_files.mirrored(CT)
    graphic = scoord(images, "POINT", CENTRE)
    graphic.GraphicData = [10.5, 70.25]
    (mark,), _ = read(sr(images, graphic), images=images)
    expected = highdicom.spatial.ImageToReferenceTransformer.for_image(images[9])
    assert mark.centre_mm == pytest.approx(expected(np.array([[10.5, 70.25]]))[0])


@pytest.mark.parametrize(
    ("rotation", "first", "last", "point"),
    [(0, [11, 51], [110, 150], [0.275, 0.355]), (90, [11, 150], [110, 51], [0.645, 0.275])],
)
def test_a_point_relative_to_the_displayed_area(read, rotation, first, last, point):
    carrier = gsps(CT, ("POINT", CENTRE))
    graphic = carrier.GraphicAnnotationSequence[0].GraphicObjectSequence[0]
    graphic.GraphicAnnotationUnits, graphic.GraphicData = "DISPLAY", point
    carrier.ImageRotation = rotation
    carrier.DisplayedAreaSelectionSequence = [
        dataset(DisplayedAreaTopLeftHandCorner=first, DisplayedAreaBottomRightHandCorner=last)
    ]
    assert read(carrier)[0][0].centre_mm == pytest.approx(CENTRE, abs=1e-3)


def test_a_point_on_a_frame_named_by_reference(read):
    (image,) = ct_files.enhanced(CT)
    frame = next(one.frame for one in slices_of(image) if one.plane.position_mm[2] == CENTRE[2])
    graphic = scoord(CT, "POINT", CENTRE)
    (selected,) = graphic.ContentSequence
    selected.ReferencedSOPSequence[0].ReferencedSOPInstanceUID = image.SOPInstanceUID
    selected.ReferencedSOPSequence[0].ReferencedFrameNumber = frame + 1
    graphic.ContentSequence = [dataset(ReferencedContentItemIdentifier=[1, 2])]
    (mark,), _ = read(sr(CT, selected, graphic), images=[image])
    assert mark.centre_mm == pytest.approx(CENTRE, abs=1e-3)


def test_a_machines_marks_are_not_used(read):
    for carrier in (
        seg(CT, BALL, algorithm="AUTOMATIC"),
        sr(CT, scoord(CT, "POINT", CENTRE), observer="device"),
        rtstruct(CT, rings(CT, CENTRE, 16), algorithm="AUTOMATIC"),
    ):
        marks, (unused,) = read(carrier)
        assert not marks and "another machine" in str(unused.error) and not made_by_person(carrier)


@pytest.mark.parametrize(
    ("algorithm", "observer", "by"),
    [
        ("SEMIAUTOMATIC", "device", [0, 1]),
        ("AUTOMATIC", "device person", [1]),
        ("AUTOMATIC", "device", []),
    ],
)
def test_a_reported_segment_is_a_persons_if_either_is(read, algorithm, observer, by):
    objects = [seg(CT, BALL, algorithm=algorithm)]
    objects.append(sr(CT, group(segment_reference(objects[0])), observer=observer))
    marks, _ = read(*objects)
    expected = [[objects[index].SOPInstanceUID for index in by]] if by else []
    assert [mark.marked_by for mark in marks] == expected


def test_marks_wait_for_what_they_refer_to(read):
    mask = seg(CT, BALL)
    for carrier in (
        mask,
        sr(CT, segment_reference(mask)),
        CONTOURS["structure set"](),
        SEEDS["text"][0],
    ):
        for images in ([], CT[:9]):
            marks, (unused,) = read(carrier, images=images)
            assert not marks and isinstance(unused.error, MissingImagesError)


def test_organs_and_planning_structures_are_refused(read):
    for carrier in (
        seg(CT, np.ones_like(BALL)),
        rtstruct(CT, rings(CT, (0, 0, 0), 250)),
        rtstruct(CT, rings(CT, CENTRE, 30), kind="PTV"),
    ):
        marks, (unused,) = read(carrier)
        assert not marks and "not on a lung nodule" in str(unused.error)


def test_real_marks_by_other_writers():
    folder = needs.data("marks")
    images = images_of(map(read_header, (folder / "dcmqi_liver/ct-3slice").iterdir()))
    paths = [*folder.glob("*.dcm"), *folder.glob("dcmqi_liver/*.dcm")]
    names = {read_header(path).SOPInstanceUID: path for path in paths}
    marks, unused = read_marks(names, images)
    assert {names[it.instance_uid].parent for it in unused} == {folder}
    assert all(isinstance(it.error, MissingImagesError) for it in unused) and len(unused) == 2
    liver = [mark for mark in marks if len(mark.marked_by) == 2]
    volume_mm3 = sum(mark.mask.voxels_zyx.sum() * mark.mask.voxel_mm3 for mark in liver)
    assert volume_mm3 == pytest.approx(70361.9, rel=1e-3)  # as its report states
    assert len(marks) - len(liver) >= 5


@pytest.mark.parametrize(
    ("ratings", "label"),
    [
        ([5, 5, 1], "malignant"),
        ([2, 3], "benign"),
        ([3, 4], "indeterminate"),
        ([1, 2, 4, 5], "indeterminate"),
    ],
)
def test_the_composite_rank_is_the_mode_or_the_medians_floor(ratings, label):
    assert composite([{"malignancy": rating} for rating in ratings])[0].name == label


def test_only_lidc_xml_names_a_series(tmp_path):
    folder = needs.data("ct/LIDC-IDRI-0001")
    expected = read_header(folder / "ct/0000.dcm").SeriesInstanceUID
    assert lidc_series_uid(folder / "annotations.xml") == expected
    for content in (b"<a><SeriesInstanceUid>1</SeriesInstanceUid></a>", b"<LidcReadMessage <", b""):
        (tmp_path / "other.xml").write_bytes(content)
        assert lidc_series_uid(tmp_path / "other.xml") is None


@pytest.mark.filterwarnings("ignore:::pydicom")
@pytest.mark.parametrize(
    "name", ["binary", "structure set", "2D", "3D point", "arrow of two lines"]
)
def test_mutated_marks_are_used_or_refused(tmp_path, name):
    makers = MASKS | CONTOURS
    content = ct_files.encoded(makers[name]() if name in makers else SEEDS[name][0])
    images, path, used = images_of(CT), tmp_path / "mark", 0
    for mutated in ct_files.mutations(content, 120, seed=3, within=min(len(content), 6000)):
        path.write_bytes(mutated)
        used += bool(read_marks({"1": path}, images)[0])
    assert 0 < used < 120
