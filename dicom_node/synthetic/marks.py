"""The click with which a person marks a nodule, as a viewer saves it."""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset

from dicom_node.synthetic.header import MANUFACTURER, uid
from index.volume import Point


def mark(images: Sequence[Dataset], centre_mm: Point) -> Dataset:
    """A TID 1500 SR with a person observer and one point, on the nearest of these axial images."""
    # Importing highdicom takes longer than generating a study, and nothing else here needs it.
    from highdicom import sr
    from highdicom.spatial import ReferenceToImageTransformer
    from pydicom.sr.codedict import codes

    image = min(images, key=lambda image: abs(image.ImagePositionPatient[2] - centre_mm[2]))
    column_row = ReferenceToImageTransformer.for_image(image)(np.array([centre_mm]))[:, :2]
    key = (image.SeriesInstanceUID, [float(value) for value in centre_mm])
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(uid(key, "tracking"), "Synthetic mark"),
        referenced_region=sr.ImageRegion(
            sr.GraphicTypeValues.POINT, column_row, sr.SourceImageForRegion.from_source_image(image)
        ),
        finding_type=codes.SCT.Nodule,
    )
    person = sr.PersonObserverIdentifyingAttributes("Synthetic^Reader")
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(sr.ObserverContext(codes.DCM.Person, person)),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=[group],
        referenced_images=[image],
    )
    return sr.ComprehensiveSR(
        evidence=[image],
        content=report[0],
        series_instance_uid=uid(key, "series"),
        series_number=2,
        sop_instance_uid=uid(key, "instance"),
        instance_number=1,
        manufacturer=MANUFACTURER,
        series_description="Synthetic mark",
        is_complete=True,
        content_date=image.StudyDate,
        content_time=image.StudyTime,
    )
