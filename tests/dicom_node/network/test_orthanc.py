import pytest
from pydicom import dcmread, uid

from dicom_node.archive.spool import Spool
from dicom_node.network.client import Client, PeerError, Verdict
from tests import orthanc, wire


@orthanc.isolated
def test_orthanc_as_the_pacs(tmp_path):
    images = [wire.image(number, 64) for number in range(4)]
    images[3].StudyInstanceUID, images[3].SeriesInstanceUID = "2.25.8", "2.25.9"
    images[1].compress(uid.RLELossless, generate_instance_uid=False)
    objects = [wire.outgoing(wire.saved(image, tmp_path)) for image in images]
    study, pacs = {"StudyInstanceUID": "2.25.1"}, wire.peer("ORTHANC", orthanc.PORT)
    with (
        wire.node(tmp_path / "data", pacs) as node,
        orthanc.running(tmp_path / "pacs", node.port, LimitFindResults=1),
    ):
        client = Client(node.config, pacs)
        client.echo()
        assert {outcome.verdict for outcome in client.send(objects)} == {Verdict.STORED}

        rows, truncated = client.find("STUDY", study | {"NumberOfStudyRelatedInstances": ""})
        assert (rows[0]["NumberOfStudyRelatedInstances"], truncated) == ("3", False)
        rows, truncated = client.find("STUDY", {"StudyInstanceUID": ""})
        assert (len(rows), truncated) == (1, True)

        spool = Spool(tmp_path / "pulled", 1 << 30, 0)
        assert client.pull("STUDY", study, spool, "backfill") == (3, 0)
        pulled = {each.instance_uid: dcmread(each.path).PixelData for each in spool.arrivals()}
        assert pulled == {image.SOPInstanceUID: image.PixelData for image in images[:3]}
        with pytest.raises(PeerError, match="ORTHANC"):
            client.pull("STUDY", {"StudyInstanceUID": "2.25.404"}, spool, "backfill")

        orthanc.rest("/modalities/node/store", orthanc.rest("/studies"))
        assert [each.sender for each in node.spool.arrivals()] == ["ORTHANC"] * 4

        node.rows = [
            {"StudyInstanceUID": "2.25.5", "StudyDescription": "#01", "PatientName": "Жук"}
        ]
        neighbour = wire.image(5)
        neighbour.StudyInstanceUID = "2.25.5"
        node.objects = [wire.outgoing(wire.saved(neighbour, tmp_path))]
        query = orthanc.rest("/modalities/similar/query", {"Level": "Study", "Query": study})
        [answer] = orthanc.rest(f"{query['Path']}/answers?expand&simplify")
        assert answer["StudyDescription"] == "#01"
        orthanc.rest(f"{query['Path']}/retrieve", b"ORTHANC")
        assert node.queries[-1].keys["StudyInstanceUID"] == "2.25.5"
        assert len(orthanc.rest("/instances")) == 5


@orthanc.isolated
def test_an_orthanc_that_forbids_get_is_pulled_by_move(tmp_path):
    pacs = wire.peer("ORTHANC", orthanc.PORT)
    with wire.node(tmp_path / "data", pacs) as node:
        modality = {"AET": "DICOM_NODE", "Host": "127.0.0.1", "Port": node.port, "AllowGet": False}
        with orthanc.running(tmp_path / "pacs", DicomModalities={"node": modality}):
            orthanc.rest("/instances", wire.saved(wire.image(), tmp_path).read_bytes())
            keys = {"StudyInstanceUID": "2.25.1", "SeriesInstanceUID": "2.25.2"}
            assert Client(node.config, pacs).pull("SERIES", keys, node.spool, "backfill") == (1, 0)
        assert [each.sender for each in node.spool.arrivals()] == ["ORTHANC"]
