import ssl
from contextlib import ExitStack

import pytest
from msgspec.structs import replace
from pydicom import dcmread
from pynetdicom import build_context

from dicom_node.config import Config
from dicom_node.network.client import Client, PeerError, Verdict
from dicom_node.network.negotiation import VERIFICATION
from index.errors import InputError
from tests import wire


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return wire.self_signed(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return wire.self_signed(tmp_path_factory.mktemp("theirs"))


def client(tls, port, **peer):
    return Client(Config(tls=tls), wire.peer("DICOM_NODE", port, tls=True, **peer))


def test_dcmtk_stores_over_tls_past_a_hundred_stalled_handshakes(tmp_path, ours):
    image = wire.image(side=400)
    with wire.node(tmp_path / "data", tls=ours) as node, ExitStack() as stack:
        for number in range(100):
            stack.enter_context(wire.connect(node.port)).sendall(b"\x16\x03\x01\x02"[: number % 5])
        secure = ("+tla", "+cf", ours.certificate, "-ta", 5)
        assert (
            wire.dcmtk("storescu", node.port, *secure, wire.saved(image, tmp_path)).returncode == 0
        )
        assert wire.dcmtk("echoscu", node.port).returncode != 0
    assert dcmread(node.spool.arrivals()[0].path) == image


def test_mutual_tls_admits_only_a_trusted_certificate(tmp_path, ours, theirs):
    with wire.node(
        tmp_path, tls=replace(ours, ca=theirs.ca, require_client_certificate=True)
    ) as node:
        for identity, admitted in [
            (["+tls", theirs.key, theirs.certificate], True),
            (["+tls", ours.key, ours.certificate], False),
            (["+tla"], False),
        ]:
            done = wire.dcmtk("echoscu", node.port, *identity, "+cf", ours.certificate)
            assert (done.returncode == 0) == admitted
        node.rows = [{"StudyInstanceUID": "2.25.1"}] * 40
        node.objects = [wire.outgoing(wire.saved(wire.image(n, 400), tmp_path)) for n in range(3)]
        trusted = client(replace(theirs, ca=ours.ca), node.port)
        assert len(trusted.find("STUDY", {}).rows) == 40
        assert trusted.send(node.objects)[2].verdict is Verdict.STORED
        assert trusted.pull("STUDY", node.rows[0], node.spool, "test") == (3, 0)


def test_the_client_checks_the_certificate_and_the_host(ours, theirs):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(theirs.certificate, theirs.key)
    trusting = replace(ours, ca=theirs.ca)
    with wire.stock_scp([build_context(VERIFICATION)], ssl_context=context) as port:
        client(trusting, port).echo()
        for tls in (ours, None):
            with pytest.raises(PeerError, match=r"TLS: self.signed certificate"):
                client(tls, port).echo()
        with pytest.raises(PeerError, match="TLS: Hostname mismatch"):
            client(trusting, port, host="localhost").echo()


def test_tls_may_be_for_calling_out_only(tmp_path, ours):
    with wire.node(tmp_path, tls=replace(ours, listen=False)) as node:
        assert wire.dcmtk("echoscu", node.port).returncode == 0
        with pytest.raises(PeerError):
            client(ours, node.port).echo()


def test_bad_files_are_named(tmp_path, ours, theirs):
    for tls, cause in [
        (replace(ours, key=tmp_path / "absent"), "cannot read the TLS file .*absent"),
        (replace(ours, key=theirs.key), "not a matching pair"),
        (replace(ours, ca=ours.key), "holds no PEM certificate"),
    ]:
        with pytest.raises(InputError, match=cause), wire.node(tmp_path, tls=tls):
            pass
