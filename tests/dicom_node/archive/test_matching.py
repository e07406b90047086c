import pytest

from dicom_node.archive.matching import matcher


@pytest.mark.parametrize(
    ("keyword", "wanted", "held", "matches"),
    [
        ("PatientID", "", "", True),
        ("PatientID", "*", "", True),
        ("PatientID", "ab", "AB", False),
        ("PatientID", "A?C*", "ABCD", True),
        ("PatientID", "[A]", "A", False),
        ("PatientID", "[A]*", "[A]1", True),
        ("PatientID", "A", "", False),
        ("PatientID", "*a" * 30 + "b", "a" * 64, False),
        ("PatientName", "müller^j*", "MÜLLER^JO^^", True),
        ("PatientName", "Doe^Jo", "Doe^Jo^^^", True),
        ("PatientName", "山田*", "Yamada^Tarou=山田^太郎", True),
        ("StudyDate", "20240102", "20240102", True),
        ("StudyDate", "20240102", "20240103", False),
        ("StudyDate", "-20240102", "20240102", True),
        ("StudyDate", "20240103-", "20240102", False),
        ("StudyDate", "-20240102", "", False),
        ("StudyDate", "20240101-20240131", "2024.01.15", True),
        ("StudyTime", "0900-1000", "100059.5", True),
        ("StudyTime", "0900-1000", "1001", False),
        ("StudyTime", "090000-", "09", True),
        ("StudyInstanceUID", "1.2\\1.3", "1.3", True),
        ("StudyInstanceUID", "1.2*", "1.23", False),
        ("ModalitiesInStudy", "MR\\CT", "CT\\SR", True),
        ("SeriesNumber", "1", "001", True),
        ("SeriesNumber", "0", "", False),
    ],
)
def test_matching_follows_the_standard(keyword, wanted, held, matches):
    assert matcher({keyword: wanted})({keyword: held}) is matches


def test_a_key_that_the_node_does_not_keep_matches_everything():
    assert matcher({"PatientWeight": "70"})({"PatientID": "1"})
