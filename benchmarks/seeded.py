"""A new seed on a stored series, to the encoded SR, against the same from stock libraries.

The node is asked over the network, and must segment. The peer is handed the outline.
"""

import io
import logging
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
import SimpleITK
from highdicom import sr
from pydicom import Dataset, dcmread
from pydicom.sr.codedict import codes
from radiomics.featureextractor import RadiomicsFeatureExtractor
from scipy.spatial.distance import cdist

from benchmarks import receipt
from benchmarks.race import Result, race
from benchmarks.sites import private_mb
from dicom_node import Node
from dicom_node.archive.spool import Spool
from dicom_node.config import Peer
from dicom_node.imaging.ct import read_folder
from index.nodules.nodule import Nodule

SEED_MM = (47.78, 56.07, -73.08)
REPORTS = Peer(ae_title="SIMILAR_SR", host="127.0.0.1", port=receipt.NODE.port)


def run() -> Iterator[Result]:
    logging.disable(logging.WARNING)
    with (
        tempfile.TemporaryDirectory(dir=receipt.SCRATCH) as scratch,
        receipt.servers(Path(scratch)) as pid,
    ):
        folder, turns = Path(scratch), count()
        study, node = receipt.Study(folder / "study"), Node(data_dir=folder / "data")
        study.renew()
        node.add(folder / "study")
        inbox = Spool(folder / "inbox", 1 << 30, 0)
        [finding] = node.describe(folder / "study", SEED_MM)
        mask = Nodule.from_bytes(finding.piece).mask.onto(read_folder(folder / "study"))
        library = np.random.default_rng(0).standard_normal((738, 38))

        def ours() -> bytes:
            # Another k each time, from 10 up, so that no report is served from the store.
            options = "seed={},{},{} k={}".format(*SEED_MM, 10 + next(turns))
            keys = {"StudyInstanceUID": study.uid}
            receipt.client(REPORTS).find("STUDY", keys | {"StudyDescription": options})
            receipt.client(REPORTS).pull("STUDY", keys, inbox, "NODE")
            return inbox.arrivals()[-1].path.read_bytes()

        def theirs() -> bytes:
            return _with_stock_libraries(study.paths, mask.voxels_zyx, library)

        work = f"A new seed on a stored series of {len(study.paths)} slices, to the encoded SR"
        peers = {"pydicom, PyRadiomics, scipy, highdicom": theirs}
        result = race(work, ours, peers, _same_volume, 3)
        yield replace(result, peak_mb=private_mb(pid))


def _same_volume(*reports: bytes) -> bool:
    ours, theirs = (
        float(
            sr.utils.find_content_items(
                dcmread(io.BytesIO(report)), codes.SCT.Volume, recursive=True
            )[0]
            .MeasuredValueSequence[0]
            .NumericValue
        )
        for report in reports
    )
    return abs(ours / theirs - 1) < 0.02


def _with_stock_libraries(paths: Sequence[Path], mask: np.ndarray, library: np.ndarray) -> bytes:
    images = sorted(map(dcmread, paths), key=lambda image: float(image.ImagePositionPatient[2]))
    first, inside = images[0], np.argwhere(mask)
    box = tuple(map(slice, inside.min(axis=0), inside.max(axis=0) + 1))
    hu = np.stack([image.pixel_array for image in images])[box] + first.RescaleIntercept
    step_mm = float(images[1].ImagePositionPatient[2] - first.ImagePositionPatient[2])
    volumes = [SimpleITK.GetImageFromArray(array) for array in (hu, mask[box].astype(np.uint8))]
    for volume in volumes:
        volume.SetSpacing([*map(float, first.PixelSpacing), step_mm])
    extractor = RadiomicsFeatureExtractor(binWidth=50, additionalInfo=False)
    extractor.disableAllFeatures()
    for name in ("shape", "glcm"):
        extractor.enableFeatureClassByName(name)
    features = extractor.execute(*volumes)
    distances = cdist([list(map(float, features.values()))], library, "cityblock")[0]
    volume_mm3 = float(features["original_shape_VoxelVolume"])
    return _stock_report(images[inside[0][0]], volume_mm3, np.sort(distances)[:10])


def _stock_report(image: Dataset, volume_mm3: float, distances: np.ndarray) -> bytes:
    def name(meaning: str) -> sr.CodedConcept:
        return sr.CodedConcept(meaning.upper(), "99BENCH", meaning)

    observer = sr.ObserverContext(
        codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(highdicom.UID())
    )
    group = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(highdicom.UID(), "Nodule 1"),
        measurements=[sr.Measurement(codes.SCT.Volume, volume_mm3, codes.UCUM.CubicMillimeter)],
    )
    root = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=observer),
        codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=[group],
        referenced_images=[image],
    )[0]
    inside: dict[str, Any] = {"relationship_type": sr.RelationshipTypeValues.CONTAINS}
    for rank, distance in enumerate(distances.tolist(), 1):
        match = sr.ContainerContentItem(name("Match"), **inside)
        numbers = {"Rank": rank, "Distance": distance, "Diameter": 10}
        match.ContentSequence = sr.ContentSequence(
            [
                *(
                    sr.NumContentItem(name(k), v, codes.UCUM.NoUnits, **inside)
                    for k, v in numbers.items()
                ),
                sr.TextContentItem(name("Alias"), f"case {rank}", **inside),
                *(
                    sr.CodeContentItem(name(k), name("Value"), **inside)
                    for k in ("Diagnosis", "Basis")
                ),
            ]
        )
        root.ContentSequence.append(match)
    report = sr.ComprehensiveSR([image], root, highdicom.UID(), 1, highdicom.UID(), 1, "peer")
    report.save_as(buffer := io.BytesIO())
    return buffer.getvalue()
