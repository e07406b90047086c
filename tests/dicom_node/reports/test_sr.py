import io
from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
from msgspec import structs
from pydicom import Dataset, uid

from dicom_node.imaging.roles import role_of
from dicom_node.reports import concepts, items, wording
from dicom_node.reports.contents import Contents
from dicom_node.reports.sr import as_enhanced_sr, build_sr
from tests import needs, validators
from tests.answers import (
    NODULES,
    answer,
    ct,
    header_of,
    match,
    nodule,
    radiograph,
    read,
    varied_matches,
)

EARLIER = ("2.25.1", uid.ComprehensiveSRStorage, "2.25.2")


def contents_of(*answers, notes=(), **header_changes):
    return Contents(header_of(ct()[0], **header_changes), answers, notes)


def with_source(finding, **changes):
    source = structs.replace(finding.case.source, **changes)
    return replace(finding, case=structs.replace(finding.case, source=source))


def mixed():
    return contents_of(
        answer(nodule(), *varied_matches()),
        answer(nodule(1, "detected")),
        answer(radiograph(), match(1, "hand_frontal", "header"), notes=["By barcode\nalone."]),
        answer(with_source(radiograph(), class_uid="1.3.46.670589.2.3.1.1"), match(1, None, None)),
        notes=["Größe: 大"],
    )


def named(node, meaning):
    """Every item below the node that has this concept name."""
    for child in node.get("ContentSequence", []):
        if child.ConceptNameCodeSequence[0].CodeMeaning == meaning:
            yield child
        yield from named(child, meaning)


def values(container):
    def value(item):
        if item.ValueType == "NUM":
            return float(item.MeasuredValueSequence[0].NumericValue)
        return (
            item.TextValue if item.ValueType == "TEXT" else item.ConceptCodeSequence[0].CodeMeaning
        )

    return {i.ConceptNameCodeSequence[0].CodeMeaning: value(i) for i in container.ContentSequence}


def comments(data):
    return [item.TextValue for item in named(read(data), "Comment")]


def errors(data, tmp_path, with_templates=False):
    path = tmp_path / "report.dcm"
    path.write_bytes(data)
    found = validators.dciodvfy_errors(path) + validators.dsrdump_errors(path)
    return found + (validators.pixelmed_errors(path) if with_templates else [])


REPORTS = {
    "nodule": lambda: build_sr(contents_of(answer(nodule(), *varied_matches()))),
    "radiograph": lambda: build_sr(Contents(radiograph().header, [answer(radiograph(), match())])),
    "mixed": lambda: build_sr(mixed(), predecessor=EARLIER),
    "no finding": lambda: build_sr(contents_of()),
    "enhanced": lambda: as_enhanced_sr(build_sr(mixed(), predecessor=EARLIER)),
}


@pytest.mark.parametrize("name", REPORTS)
def test_all_three_validators_find_no_error(name, tmp_path):
    data = REPORTS[name]()
    assert errors(data, tmp_path, with_templates=True) == []
    assert role_of(read(data)) == "own"
    assert read(data).VerificationFlag == "UNVERIFIED"
    assert comments(data).count(wording.RESEARCH_AID) == 1


def test_the_validators_can_fail(tmp_path):
    report, path = read(REPORTS["nodule"]()), tmp_path / "broken.dcm"
    next(named(report, "Measurement Group")).ContentSequence[0].RelationshipType = "SELECTED FROM"
    del report.Modality
    report.save_as(path)
    assert validators.dciodvfy_errors(path)
    assert validators.dsrdump_errors(path)
    assert validators.pixelmed_errors(path)


def test_a_reader_finds_this_patients_nodules_and_no_match_among_them():
    report = highdicom.sr.srread(io.BytesIO(build_sr(mixed())))
    groups = report.content.get_planar_roi_measurement_groups()
    assert [group.tracking_identifier for group in groups] == ["Nodule 1", "Nodule 2"]
    assert len(list(named(report, "Measurement Group"))) == 4
    for group, shape in zip(groups, NODULES, strict=True):
        diameter, volume = (each.value for each in group.get_measurements())
        assert diameter == pytest.approx(shape.diameter_mm, abs=0.3)
        assert volume == pytest.approx(np.pi / 6 * shape.diameter_mm**3, rel=0.05)
        source = group.roi.ContentSequence[0].referenced_sop_instance_uid
        image = next(image for image in ct() if image.SOPInstanceUID == source)
        to_patient = highdicom.spatial.ImageToReferenceTransformer.for_image(image)
        assert to_patient(group.roi.value)[0] == pytest.approx(shape.centre_mm, abs=0.4)


def test_a_point_on_a_multi_frame_image_names_its_frame(tmp_path):
    finding = with_source(nodule(), class_uid=uid.EnhancedCTImageStorage, frame=7)
    data = build_sr(contents_of(answer(finding)))
    (region,) = named(read(data), "Image Region")
    assert region.ContentSequence[0].ReferencedSOPSequence[0].ReferencedFrameNumber == 7
    assert errors(data, tmp_path) == []


def test_each_match_has_its_basis_and_an_opinion_is_only_a_suspicion():
    data = build_sr(mixed())
    cases = list(named(read(data), "Case of another patient"))
    assert values(cases[0]) == {
        "Rank": 1,
        "Distance": 0.123,
        "Public reference case": "LIDC-IDRI-0007_1",
        "Diameter in the other patient": 12,
        "Suspicion in the other patient": "Malignant neoplastic disease suspected",
        "Basis of the label": "Reader opinion",
    }
    assert values(cases[1])["Suspicion in the other patient"] == "Benign suspected"
    assert values(cases[2])["Diagnosis in the other patient"] == "Adenocarcinoma"
    assert values(cases[2])["Basis of the label"] == "Pathology"
    assert values(cases[5])["Diagnosis in the other patient"] == "Unknown"
    assert values(cases[5])["Comment"] == wording.DETECTED_MATCH
    assert values(cases[10])["Class of the other patient's radiograph"] == "hand_frontal"
    assert {wording.NOT_A_RISK, wording.DETECTED_FINDING, "Größe: 大"} <= set(comments(data))


def test_a_marked_nodule_on_thin_slices_carries_no_warning_that_does_not_apply():
    assert comments(build_sr(contents_of(answer(nodule(), match())))) == [
        wording.NOT_A_RISK,
        wording.RESEARCH_AID,
    ]


@pytest.mark.parametrize("finding", [nodule, radiograph])
def test_a_name_typed_as_a_label_stays_out(finding):
    typed = [match(1, "malignant, jane roe"), match(2, "hand of roe"), match(3, "chest 19670412")]
    data = build_sr(contents_of(answer(finding(), *typed)))
    assert b"roe" not in data.lower()
    assert b"19670412" not in data


def test_thick_slices_are_explained_with_and_without_a_finding():
    thick = contents_of(answer(with_source(nodule(), slice_thickness_mm=5.0)))
    assert "5.0 mm thick" in comments(build_sr(thick))[0]
    nothing, slices, _ = comments(build_sr(contents_of(SliceThickness=8)))
    assert "does not rule out a nodule" in nothing
    assert "8.0 mm thick" in slices


def test_a_changed_report_names_its_predecessor_in_either_class():
    first = build_sr(contents_of(answer(nodule(), match(1))))
    uids = [read(first).get(f"{name}UID") for name in ("SeriesInstance", "SOPClass", "SOPInstance")]
    second = build_sr(contents_of(answer(nodule(), match(2))), predecessor=tuple(uids))
    for convert in (bytes, as_enhanced_sr):
        earlier, later = read(convert(first)), read(convert(second))
        (series,) = later.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
        assert series.SeriesInstanceUID == earlier.SeriesInstanceUID
        assert series.ReferencedSOPSequence[0].ReferencedSOPClassUID == earlier.SOPClassUID
        assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == earlier.SOPInstanceUID
    assert later.SOPClassUID == later.file_meta.MediaStorageSOPClassUID == uid.EnhancedSRStorage
    assert later.SOPInstanceUID != read(second).SOPInstanceUID
    assert later.ContentSequence == read(second).ContentSequence


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 144", "Иванов^Иван"),
        ("ISO_IR 126", "Διονυσιος"),
        (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        (["", "ISO 2022 IR 149"], "Hong^Gildong=洪^吉洞=홍^길동"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
        ("ISO_IR 192", "محمد^علي"),
    ],
)
def test_the_identity_survives_any_character_set(character_set, name, tmp_path, recwarn):
    word, qualifiers = name.split("^")[-1], Dataset()
    qualifiers.UniversalEntityID, qualifiers.UniversalEntityIDType = f"{word}.example", "DNS"
    identity = {
        "PatientName": name,
        "PatientID": f"{word}-7",
        "IssuerOfPatientID": word,
        "IssuerOfPatientIDQualifiersSequence": [qualifiers],
    }
    data = build_sr(contents_of(answer(nodule()), SpecificCharacterSet=character_set, **identity))
    report = read(data)
    assert report.SpecificCharacterSet == "ISO_IR 192"
    assert {keyword: report.get(keyword) for keyword in identity} == identity
    assert report.StudyInstanceUID == ct()[0].StudyInstanceUID
    assert errors(data, tmp_path) == []
    assert not [warning for warning in recwarn if word in str(warning.message)]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("keyword", "given", "written"),
    [
        *[(f"Patient{name}", None, "") for name in ("Name", "ID", "BirthDate", "Sex")],
        *[(f"Study{name}", None, "") for name in ("ID", "Date", "Time")],
        ("AccessionNumber", None, ""),
        ("ReferringPhysicianName", None, ""),
        ("PatientBirthDate", "00000000", ""),
        ("PatientBirthDate", "1960", ""),
        ("PatientBirthDate", "1960.01.31", "19600131"),
        ("PatientSex", "U", ""),
        ("PatientSex", "f", "F"),
        ("StudyTime", "12:30:05", "123005"),
        ("StudyTime", "996100", ""),
        ("AccessionNumber", "A" * 17, ""),
        ("StudyID", "1\\2", ""),
        ("ReferringPhysicianName", "a^b^c^d^e^f", ""),
    ],
)
def test_a_missing_or_illegal_value_gives_a_valid_report(keyword, given, written, tmp_path):
    data = build_sr(contents_of(answer(nodule()), **{keyword: given}))
    assert read(data)[keyword].value == written
    assert errors(data, tmp_path) == []


def test_real_radiograph_headers_give_valid_reports(tmp_path):
    for path in sorted(needs.data("radiograph-dicom").glob("*.dcm")):
        image = pydicom.dcmread(path, force=True, stop_before_pixels=True)
        finding = with_source(
            radiograph(),
            series_uid=image.SeriesInstanceUID,
            class_uid=image.SOPClassUID,
            instance_uid=image.SOPInstanceUID,
        )
        finding = replace(finding, case=structs.replace(finding.case, study_uid=""))
        data = build_sr(Contents(path.read_bytes(), [answer(finding, match())]))
        assert errors(data, tmp_path) == [], path.name
        assert read(data).PatientID == image.get("PatientID", "")


@pytest.mark.parametrize("text", ["odd", "even", "Größe"])
def test_items_have_the_bytes_that_highdicom_and_pydicom_give(text):
    sr, contains = highdicom.sr, {"relationship_type": "CONTAINS"}
    children = [
        sr.TextContentItem(concepts.ALIAS, text, **contains),
        sr.CodeContentItem(concepts.BASIS, concepts.NODULE, **contains),
        sr.NumContentItem(concepts.RANK, 7, concepts.NO_UNITS, **contains),
    ]
    children[-1].MeasuredValueSequence[0].NumericValue = "7"
    plain = sr.ContainerContentItem(concepts.MATCH, is_content_continuous=False, **contains)
    plain.ContentSequence = children
    ours = [
        items.text(concepts.ALIAS, text),
        items.code(concepts.BASIS, concepts.NODULE),
        items.number(concepts.RANK, 7, concepts.NO_UNITS),
    ]
    assert items.container(concepts.MATCH, ours) == items.encoded(plain)
