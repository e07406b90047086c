"""A node run by its command, and a stock pynetdicom PACS beside it."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from io import BytesIO

from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import (
    PatientRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelFind,
    StudyRootQueryRetrieveInformationModelMove,
)

from dicom_node import Node, synthetic
from tests import needs, wire

RIGHTS = ["store", "query", "similar", "retrieve"]
COMMAND = [sys.executable, "-m", "dicom_node"]
NODULE_MM = synthetic.DEFAULT_NODULES[0].centre_mm


def peer(ae_title="PACS", **more):
    return {"ae_title": ae_title, "host": "127.0.0.1", "may": RIGHTS, **more}


class Installation:
    """Keyword arguments are sections of the configuration. Detection is off unless asked for."""

    def __init__(self, folder, peers=(), **sections):
        self.folder, self.port = folder, needs.free_port()
        self.data_dir, self.log = folder / "data", folder / "log"
        self.config = folder / "node.toml"
        folder.mkdir(exist_ok=True)
        self.configure(peers, **sections)

    def configure(self, peers=(), **sections):
        usual = {
            "listen": {"port": self.port},
            "intake": {"quiet_seconds": 0.5},
            "analysis": {"detect": False, "workers": 1},
            "health": {"enabled": False},
        }
        tables = [(f"[{n}]", usual.get(n, {}) | sections.get(n, {})) for n in usual | sections]
        lines = ['data_dir = "data"']
        for title, table in tables + [("[[peers]]", one) for one in peers]:
            lines += [title, *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
        self.config.write_text("\n".join(lines))

    @property
    def api(self):
        return Node(self.config)

    def start(self, *arguments, wrapper=(), **options):
        with self.log.open("ab") as log:
            command = [*wrapper, *COMMAND, "--config", self.config, *map(str, arguments)]
            return subprocess.Popen(command, stdout=log, stderr=log, **options)

    def run(self, *arguments, succeeds=True):
        command = [*COMMAND, "--config", self.config, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=900)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def query(self, *arguments):
        lines = self.run("query", "--json", *arguments).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def start_serving(self, **options):
        self.log.touch()
        before = self.log.read_text().count("listening on")
        process = self.start("serve", **options)
        needs.wait_for(
            lambda: (
                self.log.read_text().count("listening on") > before or process.poll() is not None
            )
        )
        assert process.poll() is None, self.log.read_text()
        return process

    @contextmanager
    def serving(self, **options):
        self.process = self.start_serving(**options)
        try:
            yield self
        finally:
            self.process.send_signal(signal.SIGTERM)
            ended = self.process.wait(120)
        assert ended == 0
        assert "internal error" not in self.log.read_text()

    def settled(self, seconds=300):
        api = self.api
        return needs.wait_for(lambda: (now := api.status())["pending"] == 0 and now, seconds)

    @contextmanager
    def associate(self, classes, called="DICOM_NODE", calling="PACS"):
        ae = AE(calling)
        ae.dimse_timeout = ae.network_timeout = 300
        for class_uid in classes:
            ae.add_requested_context(class_uid, uid.ExplicitVRLittleEndian)
        association = ae.associate("127.0.0.1", self.port, ae_title=called)
        assert association.is_established
        try:
            yield association
        finally:
            association.release()

    def push(self, *datasets, calling="PACS"):
        with self.associate({one.SOPClassUID for one in datasets}, calling=calling) as association:
            assert {association.send_c_store(one).Status for one in datasets} == {0}

    def find(self, called="SIMILAR", calling="PACS", level="STUDY", **keys):
        """The rows, or the ErrorComment of a failure."""
        model = StudyRootQueryRetrieveInformationModelFind
        if level == "PATIENT":
            model = PatientRootQueryRetrieveInformationModelFind
        with self.associate([model], called, calling) as association:
            *rows, (last, _) = association.send_c_find(wire.identifier(level, **keys), model)
        return last.ErrorComment if last.Status else [row for _, row in rows]

    def move(self, called, calling="PACS", level="STUDY", to="PACS", **keys):
        model = StudyRootQueryRetrieveInformationModelMove
        with self.associate([model], called, calling) as association:
            *_, (last, _) = association.send_c_move(wire.identifier(level, **keys), to, model)
        return last

    def files_holding(self, text):
        files = (path for path in self.data_dir.rglob("*") if path.is_file())
        return [path for path in files if text.encode() in path.read_bytes()]


@contextmanager
def receiver(port=0, refuses=()):
    """A storage SCP. Gives its port and the list of what it has stored."""
    stored = []

    def store(event):
        stored.append(dcmread(BytesIO(event.encoded_dataset())))
        return 0

    ae = AE("PACS")
    ae.add_supported_context("1.2.840.10008.1.1")
    for context in AllStoragePresentationContexts:
        if context.abstract_syntax not in refuses:
            ae.add_supported_context(context.abstract_syntax)
    server = ae.start_server(("127.0.0.1", port), False, evt_handlers=[(evt.EVT_C_STORE, store)])
    try:
        yield server.server_address[1], stored
    finally:
        server.shutdown()


def small_ct(patient_id, nodules=synthetic.DEFAULT_NODULES, **attributes):
    images = synthetic.ct_study(patient_id, nodules, slices=28)
    for image in images:
        image.update(attributes)
    return images


def marked_ct(patient_id, **attributes):
    images = small_ct(patient_id, **attributes)
    return [*images, synthetic.mark(images, NODULE_MM)]


def radiograph(patient_id, body_part="chest", seed=0, **attributes):
    image = synthetic.radiograph(patient_id, body_part, seed)
    image.update(attributes)
    return image


def key_objects(images, title=("113000", "Of Interest")):
    """A Key Object Selection, as bare as the node may meet one."""
    first, note = images[0], Dataset()
    note.file_meta = wire.image().file_meta
    note.SOPClassUID, note.Modality = uid.KeyObjectSelectionDocumentStorage, "KO"
    note.SOPInstanceUID, note.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
    note.StudyInstanceUID, note.PatientID = first.StudyInstanceUID, first.PatientID
    note.ConceptNameCodeSequence = [Dataset()]
    note.ConceptNameCodeSequence[0].update({"CodeValue": title[0], "CodeMeaning": title[1]})
    note.ContentSequence = [Dataset() for _ in images]
    for item, image in zip(note.ContentSequence, images, strict=True):
        item.ValueType, item.ReferencedSOPSequence = "IMAGE", [Dataset()]
        item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID = image.SOPInstanceUID
    return note


def saved(folder, *datasets):
    for dataset in datasets:
        wire.saved(dataset, folder)
    return folder


def texts(report):
    return [str(element.value) for element in report.iterall() if element.keyword == "TextValue"]


def count_of(report, concept):
    return sum(e.keyword == "CodeMeaning" and e.value == concept for e in report.iterall())


def some_rows(folder, name, step):
    """A case table of every so many rows of the real one."""
    table = needs.data(f"{name}/cases.csv")
    text = table.read_text().replace(",volumes/", f",{table.parent}/volumes/")
    head, *lines = text.replace(",images/", f",{table.parent}/images/").splitlines()
    (folder / f"{name}.csv").write_text("\n".join([head, *lines[::step]]))
    return folder / f"{name}.csv"
