"""TLS contexts for both directions: version 1.2 or later, with certificates always verified."""

import ssl

from dicom_node.config import Tls
from index.errors import InputError


def server_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if tls.require_client_certificate:
        context.verify_mode = ssl.CERT_REQUIRED
    _load(context, tls)
    return context


def client_context(tls: Tls | None) -> ssl.SSLContext:
    """Trusts `ca` alone if there is one, and otherwise the system's authorities."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if tls:
        _load(context, tls)
    if not (tls and tls.ca):
        context.load_default_certs()
    return context


def _load(context: ssl.SSLContext, tls: Tls) -> None:
    for path in filter(None, (tls.certificate, tls.key, tls.ca)):
        try:
            path.open("rb").close()
        except OSError as error:
            raise InputError(f"cannot read the TLS file {path}: {error.strerror}") from None
    try:  # without a password OpenSSL would ask for one on the terminal
        context.load_cert_chain(tls.certificate, tls.key, password="")
    except ssl.SSLError:
        raise InputError(
            f"the TLS certificate and key are not a matching pair of unencrypted PEM files: "
            f"{tls.certificate}, {tls.key}"
        ) from None
    if tls.ca:
        try:
            context.load_verify_locations(tls.ca)
        except ssl.SSLError:
            raise InputError(f"the TLS ca file holds no PEM certificate: {tls.ca}") from None
