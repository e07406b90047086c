"""Findings and matches for the report builders, made without the analysis."""

import io
from functools import cache

import numpy as np
from pydicom import Dataset, dcmread

from dicom_node import synthetic
from dicom_node.findings import Answer, Finding, Match
from index.cases import Case, Source
from index.nodules.nodule import Nodule
from index.radiographs.picture import to_piece
from index.volume import Volume

NODULES = (synthetic.SyntheticNodule(), synthetic.SyntheticNodule((70.0, -20.0, 9.0), 18.0))


@cache
def ct():
    return synthetic.ct_study("QUERY-1", NODULES, slices=24)


def header_of(image, **changes):
    """Attributes set to None are removed."""
    stream = io.BytesIO()
    image.save_as(stream)
    header = dcmread(io.BytesIO(stream.getvalue()), stop_before_pixels=True)
    for keyword, value in changes.items():
        header.pop(keyword, None)
        if value is not None:
            setattr(header, keyword, value)
    stream = io.BytesIO()
    header.save_as(stream)
    return stream.getvalue()


def read(data) -> Dataset:
    return dcmread(io.BytesIO(data))


def scan_of(images):
    """Evenly spaced axial slices, from the feet up."""
    first, second = (np.array(image.ImagePositionPatient, float) for image in images[:2])
    affine = np.eye(4)
    affine[:3, 0], affine[:3, 3] = second - first, first
    affine[:3, 1] = np.multiply(images[0].ImageOrientationPatient[3:], images[0].PixelSpacing[0])
    affine[:3, 2] = np.multiply(images[0].ImageOrientationPatient[:3], images[0].PixelSpacing[1])
    hu = np.stack([image.pixel_array for image in images]).astype(np.int16) - 1024
    return Volume(hu, affine)


def ball(scan, centre_mm, diameter_mm):
    index = np.moveaxis(np.indices(scan.voxels_zyx.shape), 0, -1)
    distance_mm = np.linalg.norm(scan.to_patient(index) - centre_mm, axis=-1)
    return Volume(distance_mm <= diameter_mm / 2, scan.affine)


def finding_on(images, shape, origin="mark"):
    scan = scan_of(images)
    nodule = Nodule.cut(scan, ball(scan, shape.centre_mm, shape.diameter_mm))
    place, row, column = scan.to_index(nodule.centre_mm).tolist()
    image = images[round(place)]
    source = Source(
        image.SeriesInstanceUID,
        image.SOPInstanceUID,
        image.SOPClassUID,
        column_row=(column + 0.5, row + 0.5),
        slice_thickness_mm=float(image.SliceThickness),
    )
    case = Case(
        id=f"{shape}",
        kind="nodule",
        origin=origin,
        study_uid=image.StudyInstanceUID,
        centre_mm=nodule.centre_mm,
        diameter_mm=nodule.diameter_mm,
        source=source,
    )
    return Finding(case, nodule.to_bytes(), {}, header_of(image))


@cache
def nodule(number=0, origin="mark"):
    return finding_on(ct(), NODULES[number], origin)


@cache
def radiograph():
    """In the study of `ct`."""
    image = synthetic.radiograph("QUERY-1", "hand")
    image.StudyInstanceUID = ct()[0].StudyInstanceUID
    source = Source(image.SeriesInstanceUID, image.SOPInstanceUID, image.SOPClassUID)
    case = Case("hand", "radiograph", "image", study_uid=image.StudyInstanceUID, source=source)
    return Finding(case, to_piece(image.pixel_array), {}, header_of(image))


def match(rank=1, label="malignant", basis="opinion", **changes):
    usual = {
        "distance": 0.1234 * rank,
        "alias": f"ALIAS-{rank}",
        "diameter_mm": 11.37 + rank,
        "is_detected": False,
        "is_reference": False,
    }
    return Match(rank=rank, label=label, basis=basis, **usual | changes)


def answer(finding, *matches, notes=()):
    return Answer(finding, matches, "sdr", "model-1", notes)


def varied_matches():
    return [
        match(1, alias="LIDC-IDRI-0007_1", is_reference=True),
        match(2, "benign", "opinion"),
        match(3, "adenocarcinoma", "pathology"),
        match(4, "benign", "follow-up"),
        match(5, "indeterminate", "opinion"),
        match(6, None, None, is_detected=True),
        match(7, "see mrs doe", "unstated"),
        match(8, "malignant", "pathology"),
        match(9, "squamous cell carcinoma", "opinion"),
        match(10, None, None),
    ]
