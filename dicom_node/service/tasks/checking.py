"""Whether this installation can do its work."""

from collections.abc import Callable, Iterator
from functools import partial

from dicom_node.config import Peer
from dicom_node.service.faults import reason_of
from dicom_node.service.site import Site
from index.errors import InputError


def check(site: Site) -> Iterator[tuple[str, bool, str]]:
    """What was checked, whether it passed, and what was found."""
    checks: dict[str, Callable[[], str]] = {
        "configuration": partial(_check_configuration, site),
        "disk": partial(_check_disk, site),
        "decoders": _check_decoders,
        "models": partial(_check_models, site),
        "port": partial(_check_port, site),
        **{f"peer {peer.ae_title}": partial(_check_peer, site, peer) for peer in site.config.peers},
    }
    for name, run in checks.items():
        try:
            yield name, True, run()
        except (InputError, OSError) as error:
            yield name, False, reason_of(error)


def _check_configuration(site: Site) -> str:
    peers = len(site.config.peers)
    return f"valid, with {peers} peers" if peers else "valid; no peers, so loopback callers only"


def _check_disk(site: Site) -> str:
    free = site.free_bytes()
    if free < site.spool.min_free_bytes:
        raise InputError(f"{free / 1e9:.1f} GB free, which is below min_free_gb")
    if site.folder.stat().st_mode & 0o007:
        return f"{free / 1e9:.0f} GB free; other users can list {site.folder}, but read no file"
    return f"{free / 1e9:.0f} GB free in {site.folder}"


def _check_decoders() -> str:
    import imagecodecs
    import numpy as np

    picture = (np.arange(64 * 64).reshape(64, 64) % 251).astype(np.uint8)
    codecs = {"JPEG": "jpeg8", "JPEG-LS": "jpegls", "JPEG 2000": "jpeg2k"}
    for name, codec in codecs.items():
        try:
            stream = getattr(imagecodecs, f"{codec}_encode")(picture)
            decoded = getattr(imagecodecs, f"{codec}_decode")(stream)
        except (ImportError, RuntimeError):
            raise InputError(f"imagecodecs has no working {name} codec: reinstall it") from None
        if np.abs(decoded.astype(int) - picture).mean() > 8:
            raise InputError(f"the {name} decoder gives wrong pixels: reinstall imagecodecs")
    return ", ".join(codecs)


def _check_models(site: Site) -> str:
    with site.database.read() as txn:
        versions = [site.models.active(txn, kind).version for kind in ("nodule", "radiograph")]
    return "nodules {}, radiographs {}".format(*versions)


def _check_port(site: Site) -> str:
    from dicom_node.network import tls
    from dicom_node.service.answers.storing import store_only_listener

    listen = site.config.listen
    if site.config.tls:
        tls.server_context(site.config.tls)
    if site.is_serving():
        return f"the node is serving on {listen.host}:{listen.port}"
    with store_only_listener(site):
        return f"{listen.host}:{listen.port} is free"


def _check_peer(site: Site, peer: Peer) -> str:
    from dicom_node.network.client import Client

    if not peer.port:
        return "has no port, so it is never called"
    Client(site.config, peer).echo()
    return f"answers C-ECHO at {peer.host}:{peer.port}"
