"""A node and a small PACS on loopback, talking over real associations."""

import io
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset
from pydicom.uid import ComprehensiveSRStorage
from pynetdicom import AE, evt

from dicom_node import synthetic
from dicom_node.archive.catalogue import STUDIES
from dicom_node.config import Config, Health, Intake, Listen, Peer, Retention, Right
from dicom_node.imaging.files import is_dicom, read_header, text
from dicom_node.network.backend import Outgoing
from dicom_node.network.client import Client, PeerError, Verdict
from dicom_node.service.progress import Progress
from dicom_node.service.server import Server
from dicom_node.service.site import Site
from dicom_node.service.state.problems import FAILED, SKIPPED
from dicom_node.service.status import status
from dicom_node.service.tasks import inputs
from index.errors import InputError

_HOST, _PACS, _ARCHIVE = "127.0.0.1", "DEMO_PACS", "DEMO_ARCHIVE"
_QUIET_SECONDS = 2


@dataclass(frozen=True)
class Shown:
    """What the PACS learned about one study."""

    title: str
    matches: list[str]  # the StudyDescription of each C-FIND answer
    remarks: list[str]
    report: Path | None


def run_demo(folder: Path | None, out: Path, progress: Progress) -> list[Shown]:
    """The node's data is removed at the end. The reports stay in `out`."""
    library, queries = ([], _read(folder)) if folder else _synthetic_studies()
    with _receiver(out) as (port, reports), tempfile.TemporaryDirectory() as data_dir:
        rights: frozenset[Right] = frozenset({"store", "query", "similar"})
        site = Site(
            Config(
                data_dir=Path(data_dir),
                listen=Listen(port=0),
                intake=Intake(quiet_seconds=_QUIET_SECONDS),
                retention=Retention(min_free_gb=0.1),
                health=Health(enabled=False),
                peers=(
                    Peer(ae_title=_PACS, host=_HOST, port=port, may=rights, send_reports="all"),
                    Peer(ae_title=_ARCHIVE, host=_HOST, may=rights),
                ),
            )
        )
        with Server(site) as server:
            for sender, objects in ((_ARCHIVE, library), (_PACS, queries)):
                _push(_client(sender, "DICOM_NODE", server.listener.port), objects, progress)
                while pending := status(site)["pending"]:
                    progress(f"Analysing, {pending} jobs to go", 0, None)
                    time.sleep(0.2)
            similar = _client(_PACS, "SIMILAR", server.listener.port)
            return list(_ask(site, similar, reports))


def _synthetic_studies() -> tuple[list[Outgoing], list[Outgoing]]:
    library = [
        synthetic.radiograph(f"SYNTHETIC-{part}-{seed}", part, seed)
        for part in synthetic.BODY_PARTS
        for seed in range(4)
    ]
    scan = synthetic.ct_study("SYNTHETIC-CT")
    mark = synthetic.mark(scan, synthetic.DEFAULT_NODULES[0].centre_mm)
    picture = synthetic.radiograph("SYNTHETIC-QUERY", synthetic.BODY_PARTS[0], seed=9)
    return list(map(_in_memory, library)), list(map(_in_memory, [*scan, mark, picture]))


def _in_memory(dataset: Dataset) -> Outgoing:
    dataset.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return _outgoing(dataset, buffer.getvalue())


def _outgoing(header: Dataset, content: Path | bytes) -> Outgoing:
    syntax = text(header.file_meta, "TransferSyntaxUID")
    return Outgoing(text(header, "SOPClassUID"), text(header, "SOPInstanceUID"), syntax, content)


def _read(folder: Path) -> list[Outgoing]:
    inputs.require(folder)
    objects = []
    for file in filter(is_dicom, inputs.files_under(folder)):
        try:
            objects.append(_outgoing(read_header(file), file))
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    if objects := [one for one in objects if one.class_uid and one.instance_uid]:
        return objects
    raise InputError(f"{folder} holds no DICOM file")


@contextmanager
def _receiver(out: Path) -> Iterator[tuple[int, dict[str, Path]]]:
    """Its port, and the latest report that it holds on each study."""
    reports: dict[str, Path] = {}

    def store(event: evt.Event) -> int:
        path = out / f"sr-{event.dataset.SOPInstanceUID}.dcm"
        path.write_bytes(event.encoded_dataset())
        reports[event.dataset.StudyInstanceUID] = path
        return 0

    receiver = AE(_PACS)
    receiver.add_supported_context(ComprehensiveSRStorage)
    server = receiver.start_server((_HOST, 0), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
    assert server
    try:
        yield server.server_address[1], reports
    finally:
        server.shutdown()


def _client(calling: str, called: str, port: int) -> Client:
    config = Config(listen=Listen(ae_title=calling))
    return Client(config, Peer(ae_title=called, host=_HOST, port=port))


def _push(client: Client, objects: list[Outgoing], progress: Progress) -> None:
    for done, outcome in enumerate(client.sending(objects), 1):
        if outcome.verdict is not Verdict.STORED:
            raise InputError(f"the node did not store an object: {outcome.reason}")
        progress("Pushing", done, len(objects))


def _ask(site: Site, similar: Client, reports: dict[str, Path]) -> Iterable[Shown]:
    with site.database.read() as txn:
        studies = [
            (
                study,
                [p.reason for p in (*FAILED.about(txn, study.uid), *SKIPPED.about(txn, study.uid))],
            )
            for study in STUDIES.scan(txn)
            if _PACS in study.senders
        ]
    for study, remarks in sorted(studies, key=lambda entry: entry[0].received_at):
        try:
            keys = {"StudyInstanceUID": study.uid, "StudyDescription": "k=5"}
            matches = [row["StudyDescription"] for row in similar.find("STUDY", keys).rows]
        except PeerError:
            matches, remarks = [], remarks or ["no finding, or no other case to compare it with"]
        title = f"{study.patient_id}  {study.attributes.get('StudyDescription', '')}".strip()
        yield Shown(title or study.uid, matches, remarks, reports.get(study.uid))
