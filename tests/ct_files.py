"""One CT series, written in the many ways that scanners and archives write it."""

import copy
import io
import subprocess

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.encaps import encapsulate
from pydicom.uid import EnhancedCTImageStorage, generate_uid

from dicom_node.synthetic import ct_study
from tests import needs


def dataset(**attributes):
    made = Dataset()
    for keyword, value in attributes.items():
        setattr(made, keyword, value)
    return made


def small_series(slices=12, **options):
    return ct_study("SMALL", slices=slices, pixel_mm=300 / 48, **options)


def hounsfield(images):
    return np.stack([image.pixel_array.astype(np.int16) - 1024 for image in images])


def write(images, folder):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{image.SOPInstanceUID}.dcm" for image in images]
    for image, path in zip(images, paths, strict=True):
        image.save_as(path, enforce_file_format=True)
    return paths


def encoded(image):
    buffer = io.BytesIO()
    image.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def changed(images, **attributes):
    """Copies under new instance UIDs."""
    copies = copy.deepcopy(list(images))
    for image in copies:
        image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = generate_uid()
        image.update(dataset(**attributes))
    return copies


def with_pixels(image, pixels, bits=16):
    image.set_pixel_data(pixels, "MONOCHROME2", bits, generate_instance_uid=False)
    return image


def with_stream(image, syntax, *streams, fragments=1):
    image.PixelData = encapsulate(list(map(bytes, streams)), fragments, has_bot=False)
    image["PixelData"].VR, image["PixelData"].is_undefined_length = "OB", True
    image.file_meta.TransferSyntaxUID = syntax
    return image


def dcmtk(command, source, target):
    program, *options = command.split()
    subprocess.run([needs.program(program), *options, source, target], check=True)
    return target


def reread(image):
    return dcmread(io.BytesIO(encoded(image)))


def signed(images):
    images = changed(images, RescaleIntercept=0)
    return [with_pixels(it, it.pixel_array.astype(np.int16) - 1024, 13) for it in images]


def scaled(images):
    images = changed(images, RescaleSlope=0.5, RescaleIntercept=-2048)
    return [with_pixels(it, 2 * it.pixel_array + 2048) for it in images]


def mirrored(images):
    """As for a patient who lies prone and feet first."""
    images = changed(images, ImageOrientationPatient=[-1, 0, 0, 0, -1, 0])
    for image in images:
        x, y, z = image.ImagePositionPatient
        image.ImagePositionPatient = [-x, -y, z]
        image.InstanceNumber = 1000 - image.InstanceNumber
        with_pixels(image, image.pixel_array[::-1, ::-1].copy(), 12)
    return images


def transposed(images):
    images = changed(images, ImageOrientationPatient=[0, 1, 0, 1, 0, 0])
    return [with_pixels(image, image.pixel_array.T.copy(), 12) for image in images]


def enhanced(images):
    """One multi-frame image, with its frames out of order."""
    images = [images[index] for index in np.random.default_rng(0).permutation(len(images))]
    (image,) = changed(images[:1], SOPClassUID=EnhancedCTImageStorage)
    image.file_meta.MediaStorageSOPClassUID = EnhancedCTImageStorage

    def moved(*keywords):
        return [Dataset({(element := image.pop(word)).tag: element for word in keywords})]

    image.SharedFunctionalGroupsSequence = [
        dataset(
            PixelMeasuresSequence=moved("PixelSpacing", "SliceThickness"),
            PlaneOrientationSequence=moved("ImageOrientationPatient"),
            PixelValueTransformationSequence=moved("RescaleSlope", "RescaleIntercept"),
        )
    ]
    del image.ImagePositionPatient
    image.PerFrameFunctionalGroupsSequence = [
        dataset(PlanePositionSequence=[dataset(ImagePositionPatient=one.ImagePositionPatient)])
        for one in images
    ]
    return [with_pixels(image, np.stack([one.pixel_array for one in images]), 12)]


def thickened(images, count):
    """Another reconstruction of the same scan, with `count` slices in each of its own."""
    thick = changed(images[count // 2 :: count], SeriesInstanceUID=generate_uid())
    for index, image in enumerate(thick):
        block = images[index * count : (index + 1) * count]
        image.SliceThickness *= count
        image.ImagePositionPatient[2] = round(
            np.mean([it.ImagePositionPatient[2] for it in block]), 3
        )
        with_pixels(image, np.mean([it.pixel_array for it in block], axis=0).astype(np.uint16), 12)
    return thick


def coronal(images):
    volume, first = np.stack([image.pixel_array for image in images]), images[0]
    x, y, _ = first.ImagePositionPatient
    step = first.PixelSpacing[0]
    planes = changed(
        [first],
        SeriesInstanceUID=generate_uid(),
        ImageOrientationPatient=[1, 0, 0, 0, 0, -1],
        PixelSpacing=[first.SliceThickness, step],
        SliceThickness=step,
    )
    return [
        with_pixels(
            changed(
                planes, ImagePositionPatient=[x, y + row * step, images[-1].ImagePositionPatient[2]]
            )[0],
            volume[::-1, row].copy(),
            12,
        )
        for row in range(first.Rows // 2, 5 * first.Rows // 8)
    ]


def mutations(content, count, seed, within=None):
    """Copies with a few bytes changed, a length made extreme, or a part cut out or off."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        data = bytearray(content)
        for at in rng.integers(132, within or len(content), rng.integers(1, 4)).tolist():
            kind = rng.integers(8)
            if kind == 0:
                del data[at : at + rng.choice([2, 8, len(data)])]
            elif kind == 1:
                data[at : at + 4] = [b"\xff" * 4, bytes(4), b"\xff\xff\xff\x7f"][rng.integers(3)]
            else:
                data[at : at + 1] = rng.bytes(1) if kind < 6 else b"0189-\\e"[rng.integers(7) :][:1]
        yield bytes(data)
