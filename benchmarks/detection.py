"""A whole scan, from arrays to described findings, against scipy's Laplacian of Gaussian."""

from collections.abc import Iterator
from functools import partial
from math import dist
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.race import Result, race
from dicom_node.analysis.nodules import described
from dicom_node.findings import Finding
from dicom_node.imaging.ct import read_folder
from index.cases import Case
from index.evaluation.detection import Truth, read_truth
from index.nodules.detect import detect
from index.nodules.segment import segment
from index.volume import Volume

CT = Path(__file__).parents[2] / "shared/data/ct"
PATIENT = "LIDC-IDRI-0005"
DIAMETERS_MM = (4, 7, 11, 18, 30)


def run() -> Iterator[Result]:
    scan = read_folder(CT / PATIENT)
    truth = read_truth(CT / "findings.csv")
    nodules = [row for row in truth if row.patient_id == PATIENT and row.is_nodule]
    yield race(
        f"Detect, segment and describe, {len(scan.voxels_zyx)} slices",
        partial(_findings, scan),
        {"scipy, five-scale Laplacian of Gaussian": partial(_laplacian_of_gaussian, scan)},
        lambda findings, blobs: all(_both_see(row, findings, blobs) for row in nodules),
        target=4,
        rounds=3,
    )
    for slices in (300, 3000):
        # The chest, there and back again, so that there is lung in all of the longer scan.
        order = np.pad(np.arange(len(scan.voxels_zyx)), (0, slices), "reflect")[:slices]
        longer = Volume(scan.voxels_zyx[order], scan.affine @ np.diag([0.5, 1, 1, 1]))
        yield race(f"Detect, {slices:,} slices", partial(detect, longer), {}, np.equal, None, 1)


def _findings(scan: Volume) -> list[Finding]:
    case = Case(PATIENT, "nodule", "detected")
    return [described(segment(scan, one.centre_mm), case) for one in detect(scan)]


def _laplacian_of_gaussian(scan: Volume) -> Volume:
    """Each voxel's strongest scale-normalised response. It picks out no findings."""
    hu = scan.voxels_zyx.astype(np.float32)
    strongest = np.zeros_like(hu)
    for diameter_mm in DIAMETERS_MM:
        sigma_mm = diameter_mm / (2 * np.sqrt(3))
        response = ndimage.gaussian_laplace(hu, sigma_mm / scan.spacing_zyx_mm)
        np.maximum(strongest, -(sigma_mm**2) * response, out=strongest)
    return Volume(strongest, scan.affine)


def _both_see(nodule: Truth, findings: list[Finding], blobs: Volume) -> bool:
    radius_mm = nodule.diameter_mm / 2
    centres_mm = [finding.case.centre_mm for finding in findings if finding.case.centre_mm]
    is_found = any(dist(centre, nodule.centre_mm) <= radius_mm for centre in centres_mm)
    return is_found and blobs.around(nodule.centre_mm, radius_mm).voxels_zyx.max() > 100
