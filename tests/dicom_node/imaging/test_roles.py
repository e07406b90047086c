import pytest
from pydicom import uid

from dicom_node.imaging.files import read_header
from dicom_node.imaging.roles import PRODUCT, referenced_instances, role_of
from tests import ct_files, mark_files, needs
from tests.ct_files import dataset

IMAGES = ct_files.small_series(3)


@pytest.mark.parametrize(
    ("header", "role"),
    [
        (IMAGES[0], "ct"),
        (ct_files.enhanced(IMAGES)[0], "ct"),
        (dataset(SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="OT"), "radiograph"),
        (dataset(SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="CT"), "other"),
        (dataset(SOPClassUID=uid.XRayAngiographicImageStorage, NumberOfFrames=90), "other"),
        (dataset(SOPClassUID=uid.MRImageStorage), "other"),
        (dataset(SOPClassUID=uid.SegmentationStorage, Manufacturer=PRODUCT), "own"),
        (dataset(), "other"),
        (mark_files.sr(IMAGES), "other"),
        (mark_files.sr(IMAGES, mark_files.scoord3d(IMAGES, "POINT", (0, 0, 0))), "mark"),
        (mark_files.gsps(IMAGES), "other"),
        (mark_files.gsps(IMAGES, ("POINT", (0, 0, 0))), "mark"),
        (mark_files.key_objects(IMAGES, "113000"), "request"),
        (mark_files.key_objects(IMAGES, "113037"), "rejection"),
        (mark_files.key_objects(IMAGES, "113030"), "other"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_role(header, role):
    assert role_of(header) == role


def test_real_files_have_their_roles():
    assert {role_of(read_header(it)) for it in needs.data("radiograph-dicom").iterdir()} == {
        "radiograph"
    }
    assert {role_of(read_header(it)) for it in needs.data("marks").glob("*.dcm")} == {"mark"}


def test_references_are_found_in_every_carrier():
    middle, centre = IMAGES[1].SOPInstanceUID, (0, 0, 0)
    for carrier in (
        mark_files.key_objects(IMAGES[1:2], "113000"),
        mark_files.gsps(IMAGES, ("POINT", centre)),
        mark_files.sr(IMAGES, mark_files.scoord(IMAGES, "POINT", centre)),
        mark_files.rtstruct(IMAGES, [[centre], [centre]], "POINT"),
    ):
        assert referenced_instances(carrier) == [middle]
    folder = needs.data("marks/dcmqi_liver")
    slices = {read_header(path).SOPInstanceUID for path in (folder / "ct-3slice").iterdir()}
    assert set(referenced_instances(read_header(folder / "liver.dcm"))) == slices
