import csv

import msgspec
import numpy as np
import pytest
from pydicom import uid

from dicom_node.imaging.ct import GapError, Slice, assemble, read_folder, read_stack, slices_of
from index import nifti
from index.errors import InputError
from tests import ct_files, needs
from tests.ct_files import changed, with_pixels


@pytest.fixture(scope="module")
def images():
    return ct_files.small_series(24)


def stacks_of(images):
    return assemble(one for image in images for one in slices_of(image))


def scan_of(images, folder, *around):
    paths = ct_files.write(images, folder)
    by_uid = {image.SOPInstanceUID: path for image, path in zip(images, paths, strict=True)}
    return read_stack(stacks_of(images)[0], by_uid, *around)


def at_heights(images, heights, **attributes):
    moved = changed(images[: len(heights)], **attributes)
    for image, height in zip(moved, heights, strict=True):
        image.ImagePositionPatient[2] = round(float(height), 4)
    return moved


def uids(stack):
    return [one.instance_uid for one in stack.slices]


FORMS = [
    ct_files.signed,
    ct_files.scaled,
    ct_files.mirrored,
    ct_files.transposed,
    ct_files.enhanced,
]


@pytest.mark.parametrize("form", [changed, *FORMS])
def test_one_series_in_many_forms_is_one_volume(images, tmp_path, form):
    ct_files.write(form(images), tmp_path)
    volume = read_folder(tmp_path)
    np.testing.assert_array_equal(volume.voxels_zyx, ct_files.hounsfield(images), strict=True)
    np.testing.assert_allclose(volume.to_patient([0, 0, 0]), images[0].ImagePositionPatient)
    np.testing.assert_allclose(volume.to_patient([23, 47, 47]), -volume.to_patient([0, 0, 0]))


def test_order_and_numbering_do_not_matter(images):
    rng = np.random.default_rng(0)
    for _ in range(10):
        mixed = changed(images)
        for image in mixed:
            image.InstanceNumber = int(rng.integers(5))
        (stack,) = stacks_of([mixed[index] for index in rng.permutation(len(mixed))])
        assert uids(stack) == [image.SOPInstanceUID for image in mixed]


def test_slices_are_small_and_can_be_stored(images):
    (one,) = slices_of(images[0])
    stored = msgspec.msgpack.encode(one)
    assert msgspec.msgpack.decode(stored, type=Slice) == one and len(stored) < 450


def test_tilt_comes_from_positions_and_not_from_its_tag(images):
    cosines = [1, 0, 0, 0, 0.96, 0.28]
    tilted = changed(images, ImageOrientationPatient=cosines, GantryDetectorTilt=0)
    (stack,) = stacks_of(tilted)
    expected = np.add(tilted[9].ImagePositionPatient, 10 * 6.25 * np.array(cosines[3:]))
    np.testing.assert_allclose(stack.grid.to_patient([9, 10, 0]), expected)
    assert stack.step_mm == pytest.approx(2 * 0.96)


def test_jitter_is_no_gap_and_blurs_nothing(images, tmp_path):
    rng = np.random.default_rng(0)
    scan = scan_of(at_heights(images, 2 * np.arange(24) + rng.uniform(-0.15, 0.15, 24)), tmp_path)
    assert not scan.gaps
    np.testing.assert_array_equal(scan.volume.voxels_zyx, ct_files.hounsfield(images))


@pytest.mark.parametrize("missing", [[10], [10, 11, 12], [1], [6, 8, 10, 12, 14, 16]])
def test_a_hole_is_a_gap(images, tmp_path, missing):
    scan = scan_of([it for index, it in enumerate(images) if index not in missing], tmp_path)
    kept = np.delete(np.arange(24), missing)
    np.testing.assert_array_equal(scan.volume.voxels_zyx[kept], ct_files.hounsfield(images)[kept])
    for index in missing:
        with pytest.raises(GapError, match="gap in the series"):
            scan.refuse_gap_at([images[index].ImagePositionPatient])
    scan.refuse_gap_at([images[20].ImagePositionPatient])


def test_a_change_of_spacing_is_resampled_and_is_no_gap(images, tmp_path):
    heights = np.concatenate([np.arange(14), 13 + 2.5 * np.arange(1, 11)])
    uneven = at_heights(images, heights, SliceThickness=2.5)
    for image, height in zip(uneven, heights, strict=True):
        with_pixels(image, np.full((48, 48), 24 + 10 * height, np.uint16))
    scan = scan_of(uneven, tmp_path)
    assert not scan.gaps
    np.testing.assert_allclose(scan.volume.voxels_zyx[:, 0, 0], 10 * np.arange(39) - 1000, atol=1)


@pytest.mark.parametrize("told_by", ["acquisition", "numbering"])
def test_two_passes_in_one_series_are_two_stacks(images, told_by):
    early, late = changed(images[8:]), changed(images)
    for image in late:
        if told_by == "acquisition":
            image.AcquisitionNumber = 2
        else:
            image.InstanceNumber += 100
    expected = [[image.SOPInstanceUID for image in part] for part in (late, early)]
    assert list(map(uids, stacks_of(early + late))) == expected


def test_acquisitions_that_follow_one_another_are_one_stack(images):
    blocks = changed(images[:13]) + changed(images[12:], AcquisitionNumber=2)
    assert [len(stack.slices) for stack in stacks_of(blocks)] == [24, 1]
    single = [changed([image], AcquisitionNumber=image.InstanceNumber)[0] for image in images]
    assert len(stacks_of(single)) == 1


@pytest.mark.parametrize(
    "odd",
    [
        {},
        {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]},
        {"PixelSpacing": [3, 3]},
        {"ImagePositionPatient": [0, 0, 0.1]},
        {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
    ],
)
def test_an_odd_image_stays_out_of_the_stack(images, odd):
    stack, rest = stacks_of([*images, *changed(images[5:6], InstanceNumber=99, **odd)])
    assert uids(stack) == [image.SOPInstanceUID for image in images]
    assert len(rest.slices) == 1 and not stack.gaps


@pytest.mark.parametrize(
    "odd",
    [
        {"ImagePositionPatient": None},
        {"ImageOrientationPatient": [0] * 6},
        {"PixelSpacing": [0, 0]},
    ],
)
def test_no_geometry_is_refused(images, odd):
    with pytest.raises(InputError, match="no usable position"):
        slices_of(changed(images[:1], **odd)[0])


def test_a_slab_reads_only_its_own_files(images, tmp_path):
    paths = ct_files.write(images[8:16], tmp_path)
    by_uid = {path.stem: path for path in paths}
    scan = read_stack(stacks_of(images)[0], by_uid, (0, 0, 0), 6.5)
    assert not scan.gaps
    np.testing.assert_array_equal(scan.volume.voxels_zyx, ct_files.hounsfield(images)[8:16])
    np.testing.assert_allclose(scan.volume.to_patient([0, 0, 0]), images[8].ImagePositionPatient)


def test_an_unreadable_slice_is_a_gap_with_its_cause(images, tmp_path):
    broken = changed(images)
    broken[7].PixelData = broken[7].PixelData[:100]
    scan = scan_of(broken, tmp_path)
    assert scan.unreadable == {broken[7].SOPInstanceUID: "the pixel data is truncated"}
    with pytest.raises(GapError, match="truncated"):
        scan.refuse_gap_at([images[8].ImagePositionPatient])


@pytest.mark.parametrize("padding", [-2000, 32000])
def test_padding_becomes_air(images, tmp_path, padding):
    padded = ct_files.signed(images)
    for image in padded:
        pixels = image.pixel_array.copy()
        pixels[:, :20] = padding
        with_pixels(image, pixels).add_new("PixelPaddingValue", "SS", padding)
    assert np.all(scan_of(padded, tmp_path).volume.voxels_zyx[..., :20] == -1024)


@pytest.mark.parametrize(
    ("form", "wrong"),
    [
        (changed, {"RescaleIntercept": 0}),
        (changed, {"RescaleIntercept": -4096}),
        (ct_files.signed, {"PixelRepresentation": 0}),
    ],
)
def test_implausible_hounsfield_units_are_refused(images, tmp_path, form, wrong):
    with pytest.raises(InputError, match="implausible Hounsfield"):
        scan_of(changed(form(images), **wrong), tmp_path)


def test_an_unknown_transfer_syntax_is_named(images, tmp_path):
    video = [ct_files.with_stream(image, uid.MPEG4HP41, b"film") for image in changed(images[:3])]
    with pytest.raises(InputError, match="transfer syntax cannot be decoded"):
        scan_of(video, tmp_path)


@pytest.mark.parametrize(
    ("name", "slices"), [("LIDC-IDRI-0001", 133), ("philips-5mm", 64), ("siemens-8mm", 30)]
)
def test_real_series_hold_air_and_tissue(name, slices):
    hu = read_folder(needs.data(f"ct/{name}")).voxels_zyx
    assert hu.shape == (slices, 512, 512)
    sample = hu[::3, ::4, ::4]
    assert -1024 <= np.median(sample[sample < -500]) < -900
    assert -110 < np.median(sample[sample > -500]) < 60


def test_a_real_series_equals_the_cube_that_was_cut_from_it():
    with needs.data("cubes-native/cases.csv").open() as table:
        row = next(csv.DictReader(table))
    cube = nifti.read_ct(needs.data("cubes-native") / row["image"])
    volume = read_folder(needs.data(f"ct/{row['patient_id']}"))
    np.testing.assert_array_equal(volume.onto(cube).voxels_zyx, cube.voxels_zyx.clip(-1024))
