"""Marks on a series of axial images, in each of the objects that carry them."""

import highdicom
import numpy as np
from pydicom import uid
from pydicom.sr.codedict import codes

from tests.ct_files import changed, dataset


def ball(images, centre_mm, diameter_mm):
    x0, y0, _ = images[0].ImagePositionPatient
    steps = np.arange(images[0].Rows) * images[0].PixelSpacing[0]
    heights = np.array([image.ImagePositionPatient[2] for image in images])
    z, y, x = np.ix_(heights - centre_mm[2], y0 + steps - centre_mm[1], x0 + steps - centre_mm[0])
    return x**2 + y**2 + z**2 <= (diameter_mm / 2) ** 2


def on_image(images, *points_mm):
    """A reference to the image nearest the first point, and the points as columns and rows."""
    image = min(images, key=lambda image: abs(image.ImagePositionPatient[2] - points_mm[0][2]))
    offsets = (np.array(points_mm) - np.array(image.ImagePositionPatient))[:, :2]
    reference = dataset(
        ReferencedSOPClassUID=image.SOPClassUID, ReferencedSOPInstanceUID=image.SOPInstanceUID
    )
    return reference, (offsets / image.PixelSpacing[0] + 0.5).ravel().tolist()


def rings(images, centre_mm, diameter_mm):
    """The contours of a ball, one for each slice that cuts it."""
    angles = np.linspace(0, 2 * np.pi, 25)
    for image in images:
        z = float(image.ImagePositionPatient[2])
        if (squared := (diameter_mm / 2) ** 2 - (z - centre_mm[2]) ** 2) > 1:
            x, y = np.sqrt(squared) * np.array([np.cos(angles), np.sin(angles)])
            yield np.round(np.stack([x + centre_mm[0], y + centre_mm[1], 0 * x + z], axis=1), 2)


def seg(images, pixels, kind="BINARY", algorithm="MANUAL", segments=1, **options):
    maker = highdicom.AlgorithmIdentificationSequence(
        "test", codes.cid7162.ArtificialIntelligence, "1"
    )
    descriptions = [
        highdicom.seg.SegmentDescription(
            number,
            "nodule",
            codes.SCT.MorphologicallyAbnormalStructure,
            codes.SCT.Nodule,
            algorithm,
            maker,
        )
        for number in range(1, segments + 1)
    ]
    return highdicom.seg.Segmentation(
        images, pixels, kind, descriptions, uid.generate_uid(), 9, uid.generate_uid(), 1,
        "tests", "tests", "1", "1", **options,
    )  # fmt: skip


def beside(images, sop_class, **attributes):
    (made,) = changed(images[:1], SOPClassUID=sop_class, SeriesInstanceUID=uid.generate_uid())
    del made[0x00180000:0x0020000D], made[0x00200020:]
    made.file_meta.MediaStorageSOPClassUID = sop_class
    made.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    made.update(dataset(**attributes))
    return made


def concept(value):
    return [dataset(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=value)]


def group(*children):
    name = concept("125007")
    return dataset(
        ValueType="CONTAINER", ConceptNameCodeSequence=name, ContentSequence=list(children)
    )


def sr(images, *content, observer="person"):
    """With no template identifiers, as some vendors write it."""
    context = [
        dataset(
            ValueType="CODE",
            ConceptNameCodeSequence=concept("121005"),
            ConceptCodeSequence=concept({"person": "121006", "device": "121007"}[kind]),
        )
        for kind in observer.split()
    ]
    return beside(images, uid.Comprehensive3DSRStorage, ContentSequence=[*context, *content])


def scoord(images, shape, *points_mm):
    reference, data = on_image(images, *points_mm)
    image = dataset(ValueType="IMAGE", ReferencedSOPSequence=[reference])
    return dataset(ValueType="SCOORD", GraphicType=shape, GraphicData=data, ContentSequence=[image])


def scoord3d(images, shape, *points_mm):
    return dataset(
        ValueType="SCOORD3D",
        GraphicType=shape,
        GraphicData=np.ravel(points_mm).astype(float).tolist(),
        ReferencedFrameOfReferenceUID=images[0].FrameOfReferenceUID,
    )


def segment_reference(segmentation):
    reference = dataset(
        ReferencedSOPInstanceUID=segmentation.SOPInstanceUID, ReferencedSegmentNumber=1
    )
    return dataset(ValueType="IMAGE", ReferencedSOPSequence=[reference])


def gsps(images, *graphics):
    """Each graphic is a type and its points. TEXT is an anchor, and ARROW a compound graphic."""
    annotations = []
    for shape, *points_mm in graphics:
        reference, data = on_image(images, *points_mm)
        annotation = dataset(ReferencedImageSequence=[reference])
        if shape == "TEXT":
            annotation.TextObjectSequence = [
                dataset(AnchorPoint=data, AnchorPointAnnotationUnits="PIXEL")
            ]
        else:
            simple = "POLYLINE" if shape == "ARROW" else shape
            annotation.GraphicObjectSequence = [
                dataset(GraphicType=simple, GraphicData=data, GraphicAnnotationUnits="PIXEL")
            ]
        if shape == "ARROW":
            compound = dataset(
                CompoundGraphicType=shape, GraphicData=data, CompoundGraphicUnits="PIXEL"
            )
            annotation.CompoundGraphicSequence = [compound]
            compound.CompoundGraphicInstanceID = 1
            annotation.GraphicObjectSequence[0].CompoundGraphicInstanceID = 1
        annotations.append(annotation)
    sop_class = uid.GrayscaleSoftcopyPresentationStateStorage
    return beside(images, sop_class, GraphicAnnotationSequence=annotations)


def rtstruct(images, contours_mm, shape="CLOSED_PLANAR", algorithm="MANUAL", kind="GTV"):
    contours = [
        dataset(
            ContourGeometricType=shape,
            ContourData=np.ravel(points).tolist(),
            ContourImageSequence=[on_image(images, *points)[0]],
        )
        for points in contours_mm
    ]
    region = dataset(
        ROINumber=1,
        ROIGenerationAlgorithm=algorithm,
        ReferencedFrameOfReferenceUID=images[0].FrameOfReferenceUID,
    )
    return beside(
        images,
        uid.RTStructureSetStorage,
        StructureSetROISequence=[region],
        ROIContourSequence=[dataset(ReferencedROINumber=1, ContourSequence=contours)],
        RTROIObservationsSequence=[dataset(ReferencedROINumber=1, RTROIInterpretedType=kind)],
    )


def key_objects(images, title):
    references = [on_image([image], image.ImagePositionPatient)[0] for image in images]
    return beside(
        images,
        uid.KeyObjectSelectionDocumentStorage,
        ConceptNameCodeSequence=concept(title),
        ContentSequence=[
            dataset(ValueType="IMAGE", ReferencedSOPSequence=[it]) for it in references
        ],
    )
