from itertools import combinations

import numpy as np
import pytest
from pydicom import Dataset, uid

from dicom_node.imaging.files import read_header
from dicom_node.imaging.pixels import to_uncompressed
from dicom_node.imaging.radiograph import not_a_radiograph, radiograph_piece
from dicom_node.synthetic import BODY_PARTS, radiograph
from index.errors import InputError
from index.radiographs.gabor_radon import barcodes
from index.radiographs.methods import METHODS, PAPER
from index.radiographs.picture import from_piece, read_picture, to_piece
from index.search.memory import MemoryLibrary
from tests import films, needs, paperwork

Y, X = np.indices((200, 160))
BONE = np.rint(2000 + 1500 * np.sin(Y / 25) * np.cos(X / 17)).astype(np.uint16)  # 500 to 3500


def dataset(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def lut(first, outputs):
    table = dataset()
    table.add_new("LUTDescriptor", "US", [len(outputs), first, 16])
    table.add_new("LUTData", "OW", np.asarray(outputs, "<u2").tobytes())
    return [table]


def piece_of(path):
    return radiograph_piece(path, read_header(path))


@pytest.fixture
def shown(tmp_path):
    def show(pixels, photometric="MONOCHROME2", **attributes):
        image = dataset(SOPClassUID=uid.ComputedRadiographyImageStorage)
        image.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
        image.update(attributes)
        image.save_as(tmp_path / "image.dcm", enforce_file_format=True)
        return from_piece(piece_of(tmp_path / "image.dcm"))

    return show


def assert_alike(picture, expected, tolerance=1):
    assert np.abs(picture - from_piece(to_piece(expected)).astype(int)).max() <= tolerance


def test_every_real_file_is_a_radiograph_with_the_right_polarity():
    paths = sorted(needs.data("radiograph-dicom").iterdir())
    assert len(paths) == 13
    for path in paths:
        piece = piece_of(path)
        assert not_a_radiograph(read_header(path), piece) is None
        if "chest" in path.name:
            level = from_piece(piece)[80:130].mean(axis=0)
            lung, spine = (level[int(len(level) * share)] for share in (0.27, 0.49))
            assert spine > lung + 30, path.name


def test_codecs_and_polarity_share_their_barcode_and_their_matches(tmp_path):
    paths = sorted(needs.data("radiograph-dicom").glob("wg04_RG3_*"))
    positive = to_uncompressed(paths[1])
    positive.PixelData = (1023 - positive.pixel_array).tobytes()
    positive.PhotometricInterpretation, positive.WindowCenter = "MONOCHROME2", 1024 - 550
    positive.save_as(tmp_path / "positive.dcm", enforce_file_format=True)
    queries = [
        films.kind().describe(piece_of(path)) for path in [*paths, tmp_path / "positive.dcm"]
    ]

    codes = barcodes(np.array([query[films.kind().descriptor_of[PAPER]] for query in queries]))
    assert np.bitwise_count(codes[:, None] ^ codes).sum(axis=2).max() < 0.05 * 1280
    library = MemoryLibrary(films.examples())
    for model in (films.kind().load(None), films.model()):
        for method in METHODS:
            found = [{h.row for h in model.rank(q, library, 10, method).hits} for q in queries]
            assert min(len(a & b) for a, b in combinations(found, 2)) >= 7


@pytest.mark.parametrize(
    ("photometric", "shape"),
    [("MONOCHROME1", None), ("MONOCHROME1", "INVERSE"), ("MONOCHROME2", "INVERSE")],
)
def test_a_negative_is_inverted_once(shown, photometric, shape):
    assert_alike(shown(4095 - BONE, photometric, PresentationLUTShape=shape), BONE)


def test_the_window_follows_the_rescale(shown):
    stored = (1000 - BONE.astype(np.int16)).astype(np.int16)
    picture = shown(
        stored,
        RescaleSlope=-2,
        RescaleIntercept=2000,
        WindowCenter=[4000, 1],
        WindowWidth=[2000, 1],
    )
    assert_alike(picture, BONE.clip(1500, 2500))


def test_the_sigmoid_function(shown):
    picture = shown(BONE, WindowCenter=2000, WindowWidth=1500, VOILUTFunction="SIGMOID")
    assert_alike(picture, 1 / (1 + np.exp(-4 * (BONE - 2000.0) / 1500)))


@pytest.mark.parametrize(("centre", "width"), [(128, 256), (2000, 0), (2000, -5), (2000, 1)])
def test_a_window_that_shows_nothing_is_ignored(shown, centre, width):
    assert_alike(shown(BONE, WindowCenter=centre, WindowWidth=width), BONE)


@pytest.mark.parametrize("keyword", ["ModalityLUTSequence", "VOILUTSequence"])
def test_a_lookup_table_holds_its_ends(shown, keyword):
    picture = shown(BONE, **{keyword: lut(1000, np.arange(2000) ** 2 // 100)})
    assert_alike(picture, (BONE.clip(1000, 2999) - 1000.0) ** 2)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_a_raw_image_becomes_attenuation_at_any_dose(shown, photometric):
    raw = {"PresentationIntentType": "FOR PROCESSING", "PixelIntensityRelationshipSign": 1}
    for dose in (15_000, 60_000):
        counts = np.rint(dose * np.exp(BONE / -1000)).astype(np.uint16)
        assert_alike(shown(counts, photometric, PixelIntensityRelationship="LIN", **raw), BONE)
    assert_alike(shown(4095 - BONE, photometric, PixelIntensityRelationship="LOG", **raw), BONE)


def test_padding_is_black_and_takes_none_of_the_range(shown):
    padded = np.where(X < 30, 65_000 + Y, BONE).astype(np.uint16)
    picture = shown(padded, PixelPaddingValue=65_535, PixelPaddingRangeLimit=65_000)
    assert_alike(picture, np.where(X < 30, 500, BONE))


@pytest.mark.parametrize("device", ["Shutter", "Collimator"])
def test_all_outside_an_opening_is_black(shown, device):
    edges = {
        "UpperHorizontal": 21,
        "LowerHorizontal": 180,
        "LeftVertical": 11,
        "RightVertical": 120,
    }
    openings = [
        ("RECTANGULAR", {f"{device}{name}Edge": at for name, at in edges.items()}),
        ("CIRCULAR", {f"CenterOfCircular{device}": [111, 71], f"RadiusOfCircular{device}": 60}),
        ("POLYGONAL", {f"VerticesOfThePolygonal{device}": [1, 1, 1, 151, 151, 1]}),
    ]
    insides = [
        (Y >= 20) & (Y < 180) & (X >= 10) & (X < 120),
        np.hypot(Y - 110, X - 70) <= 60,
        X + Y <= 150,
    ]
    for (shape, attributes), inside in zip(openings, insides, strict=True):
        picture = shown(np.where(inside, BONE, 9000), **{f"{device}Shape": shape}, **attributes)
        assert_alike(picture, np.where(inside, BONE, BONE[inside].min()))


def test_oblong_pixels_are_made_square(shown):
    assert shown(BONE, ImagerPixelSpacing=[0.2, 0.1]).shape == (200, 80)


def test_grey_in_three_samples_is_read_but_colour_and_cine_are_not(shown):
    grey = (BONE // 16).astype(np.uint8)
    assert_alike(shown(np.dstack([grey] * 3), "RGB"), grey)
    with pytest.raises(InputError, match="colour"):
        shown(np.dstack([grey, 255 - grey, grey]), "RGB")
    with pytest.raises(InputError, match="several frames"):
        shown(np.stack([BONE, BONE]))


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"Manufacturer": "dicom-node"}, "this node"),
        ({"Modality": "CT"}, "not an X-ray"),
        ({"SamplesPerPixel": 3}, "colour"),
        ({"NumberOfFrames": 9}, "frames"),
        ({"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, "screenshot"),
        ({"SeriesDescription": "Dose_Report"}, "dose sheet"),
        ({"SeriesDescription": "Radiation dose"}, "dose sheet"),
        ({"ConversionType": "SD"}, "document"),
    ],
)
def test_a_header_can_keep_a_capture_out(attributes, reason):
    header = read_header(needs.data("radiograph-dicom/nih_chest_sc.dcm"))
    header.SeriesDescription = "Low-dose chest"
    assert not_a_radiograph(header) is None
    header.update(attributes)
    assert reason in not_a_radiograph(header)


def test_pixels_keep_out_paperwork_but_no_radiograph():
    capture = dataset(SOPClassUID=uid.SecondaryCaptureImageStorage, Modality="OT")
    assert all(not_a_radiograph(capture, to_piece(sheet)) for sheet in paperwork.sheets(8))

    rng = np.random.default_rng(0)
    real = [from_piece(read_picture(row.image)) for row in films.rows()[::25]]
    pictures = [radiograph("X", part).pixel_array for part in BODY_PARTS]
    for picture in real:
        noisy = picture + rng.normal(0, 8, picture.shape)
        pictures += [picture, noisy, picture[::2, ::2], np.pad(picture, 80)]
    assert not any(not_a_radiograph(capture, to_piece(picture)) for picture in pictures)
