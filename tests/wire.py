"""A listener with a plain backend, DCMTK's tools, and a peer that can break the rules."""

import os
import socket
import struct
import subprocess
from contextlib import contextmanager
from io import BytesIO

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.dataset import FileMetaDataset
from pynetdicom import AE, dsutils

from dicom_node.archive.spool import Spool
from dicom_node.config import Config, Listen, Peer, Tls
from dicom_node.network import negotiation
from dicom_node.network.backend import Outgoing
from dicom_node.network.commands import C_STORE, WITH_DATA, Command
from dicom_node.network.link import ASSOCIATE_AC, Link
from dicom_node.network.listener import Listener
from tests import needs

ALL_RIGHTS = frozenset({"store", "query", "similar", "retrieve"})


class Node:
    """Answers every query with `rows` and every retrieve with `objects`, and records the calls."""

    def __init__(self, config, max_object_bytes):
        self.config = config
        self.spool = Spool(config.data_dir / "spool", max_object_bytes, 0)
        self.listener = Listener(config, self.spool, self)
        self.rows, self.objects, self.error = [], [], None
        self.queries, self.denials, self.destinations, self.arrivals = [], [], [], []

    @property
    def port(self):
        return self.listener.port

    def arrived(self):
        self.arrivals.append(None)

    def denied(self, caller, what):
        self.denials.append((caller.ae_title, what))

    def find(self, query):
        self.queries.append(query)
        if self.error:
            raise self.error
        return self.rows

    def retrieve(self, query, destination):
        self.destinations.append(destination)
        self.find(query)
        return self.objects

    def spooled_bytes(self):
        return sum(os.path.getsize(path) for path in self.spool.folder.glob("*"))  # noqa: PTH202


@contextmanager
def node(folder, *peers, tls=None, max_object_bytes=1 << 30, **listen):
    listen = Listen(**{"port": 0, **listen})
    made = Node(Config(data_dir=folder, listen=listen, peers=peers, tls=tls), max_object_bytes)
    made.listener.start()
    try:
        yield made
    finally:
        made.listener.stop(0)


def peer(ae_title="PACS", port=None, **more):
    return Peer(ae_title=ae_title, port=port, **{"host": "127.0.0.1", "may": ALL_RIGHTS, **more})


def image(number=1, side=16, class_uid=uid.CTImageStorage, syntax=uid.ExplicitVRLittleEndian):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.SOPClassUID, dataset.SOPInstanceUID = class_uid, f"2.25.3{number}"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "2.25.1", "2.25.2"
    dataset.PatientName, dataset.PatientID, dataset.Modality = "Zebedee^Quill", "P1", "CT"
    dataset.Rows = dataset.Columns = side
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
    dataset.SamplesPerPixel, dataset.PixelRepresentation = 1, 0
    dataset.PhotometricInterpretation = "MONOCHROME2"
    dataset.add_new("PixelData", "OW", np.random.default_rng(number).bytes(2 * side * side))
    return dataset


def saved(dataset, folder):
    folder.mkdir(exist_ok=True)
    path = folder / f"{dataset.SOPInstanceUID}.dcm"
    dataset.save_as(path, enforce_file_format=True)
    return path


def outgoing(path, in_memory=False):
    header = dcmread(path, stop_before_pixels=True)
    content = path.read_bytes() if in_memory else path
    syntax = header.file_meta.TransferSyntaxUID
    return Outgoing(header.SOPClassUID, header.SOPInstanceUID, syntax, content)


def identifier(level="STUDY", **keys):
    dataset = Dataset()
    dataset.update({"QueryRetrieveLevel": level, **keys})
    return dataset


def run(program, *arguments):
    """The finished process, with all that it printed in `stdout`."""
    return subprocess.run(
        [needs.program(program), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=120,
        env={**os.environ, "TCP_NODELAY": "1"},
    )


def dcmtk(program, port, *arguments, called="DICOM_NODE", calling="PACS"):
    return run(program, "-aet", calling, "-aec", called, "127.0.0.1", port, *arguments)


@contextmanager
def stock_scp(contexts, *handlers, ssl_context=None, max_pdu_bytes=16382):
    """The port of an unmodified pynetdicom SCP."""
    ae = AE("STOCK")
    ae.supported_contexts, ae.maximum_pdu_size = contexts, max_pdu_bytes
    server = ae.start_server(
        ("127.0.0.1", 0), block=False, evt_handlers=list(handlers), ssl_context=ssl_context
    )
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()


@contextmanager
def stock_scu(port, contexts, called="DICOM_NODE", **options):
    """An association of an unmodified pynetdicom SCU."""
    association = AE("PACS").associate("127.0.0.1", port, contexts, called, **options)
    try:
        yield association
    finally:
        association.release()


def connect(port):
    return socket.create_connection(("127.0.0.1", port), 60)


def request(*class_uids, calling="PACS"):
    proposals = tuple(
        negotiation.Proposal(each, (uid.ExplicitVRLittleEndian,)) for each in class_uids
    )
    return negotiation.request(calling, "DICOM_NODE", proposals)


@contextmanager
def raw(port, *class_uids):
    """An accepted association as a bare link. Its contexts are numbered 1, 3, 5."""
    with connect(port) as connection:
        link = Link(connection, 60)
        link.write(request(*class_uids))
        assert link.read_pdu()[0] == ASSOCIATE_AC
        yield link


def p_data(data, control=0, context_id=1):
    return struct.pack(">BxIIBB", 4, len(data) + 6, len(data) + 2, context_id, control) + data


def store_request(instance_uid="2.25.31"):
    return Command(
        C_STORE,
        uid.CTImageStorage,
        1,
        priority=0,
        data_set_type=WITH_DATA,
        instance_uid=instance_uid,
    )


def encoded(dataset):
    return dsutils.encode(dataset, False, True)


def decoded(data, implicit=False):
    return dsutils.decode(BytesIO(data), implicit, True)


def read_to_end(connection):
    """All that the other side sends until it closes or resets the connection."""
    data = b""
    try:
        while block := connection.recv(1 << 16):
            data += block
    except ConnectionResetError:
        pass
    return data


def self_signed(folder):
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    subject = ("-subj", f"/CN={folder.name}", "-addext", "subjectAltName=IP:127.0.0.1")
    files = ("-out", certificate, "-keyout", key)
    done = run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files)
    assert done.returncode == 0
    return Tls(certificate=certificate, key=key, ca=certificate)
