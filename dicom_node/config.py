"""The configuration file. `conf/dicom-node.toml` explains every key."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from index.errors import InputError

Right = Literal["store", "query", "similar", "retrieve"]
AeTitle = Annotated[str, Meta(pattern=r"^[!-\[\]-~]([ -\[\]-~]{0,14}[!-\[\]-~])?\Z")]
Port = Annotated[int, Meta(ge=0, le=65535)]
Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Seconds = Annotated[float, Meta(gt=0, le=1e9)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Listen(Section, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 11112
    ae_title: AeTitle = "DICOM_NODE"
    similar_ae_title: AeTitle = "SIMILAR"
    report_ae_title: AeTitle = "SIMILAR_SR"
    max_associations: Count = 64
    timeout_seconds: Seconds = 60


class Tls(Section, frozen=True):
    certificate: Path
    key: Path
    ca: Path | None = None
    listen: bool = True
    require_client_certificate: bool = False


class Intake(Section, frozen=True):
    quiet_seconds: Amount = 60
    max_object_mb: Count = 4096


class Analysis(Section, frozen=True):
    workers: Annotated[int, Meta(ge=0, le=256)] = 0
    timeout_seconds: Seconds = 1800
    detect: bool = True
    segmenter: Literal["learned", "paper"] = "learned"


class Search(Section, frozen=True):
    k: Annotated[int, Meta(ge=1, le=1000)] = 10
    reference_library: bool = True


class Radiographs(Section, frozen=True):
    scales: Annotated[int, Meta(ge=1, le=8)] = 4
    orientations: Annotated[int, Meta(ge=1, le=16)] = 5
    angles: Annotated[int, Meta(ge=2, le=180)] = 32
    cleared_stations: tuple[str, ...] = ()


class Retention(Section, frozen=True):
    days: Amount = 0
    purge_below_free_gb: Amount = 0
    min_free_gb: Amount = 1


class Outbox(Section, frozen=True):
    attempts: Count = 20
    first_retry_seconds: Seconds = 5
    max_retry_seconds: Seconds = 3600


class Health(Section, frozen=True):
    enabled: bool = True
    host: str = "127.0.0.1"
    port: Port = 11180


class Peer(Section, frozen=True):
    ae_title: AeTitle
    host: str
    port: Port | None = None
    may: frozenset[Right] = frozenset()
    tls: bool = False
    send_reports: Literal["never", "marked", "all"] = "never"
    reports_for: tuple[AeTitle, ...] = ()
    send_seg: bool = False
    send_contact_sheet: bool = False


def _default_data_dir() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "dicom-node"


class Config(Section, frozen=True):
    data_dir: Path = field(default_factory=_default_data_dir)
    listen: Listen = Listen()
    tls: Tls | None = None
    intake: Intake = Intake()
    analysis: Analysis = Analysis()
    search: Search = Search()
    radiographs: Radiographs = Radiographs()
    retention: Retention = Retention()
    outbox: Outbox = Outbox()
    health: Health = Health()
    peers: tuple[Peer, ...] = ()

    def __post_init__(self) -> None:
        listen = self.listen
        if len({listen.ae_title, listen.similar_ae_title, listen.report_ae_title}) < 3:
            raise ValueError("the three AE titles under [listen] must differ")
        titles = [peer.ae_title for peer in self.peers]
        for peer in self.peers:
            if titles.count(peer.ae_title) > 1:
                raise ValueError(f"peer {peer.ae_title} is listed twice")
            if peer.send_reports != "never" and not peer.port:
                raise ValueError(f"peer {peer.ae_title} has send_reports but no port")
            if unknown := set(peer.reports_for) - set(titles):
                raise ValueError(f"reports_for names {min(unknown)}, which is not a peer")
        if self.tls and self.tls.require_client_certificate and not self.tls.ca:
            raise ValueError("require_client_certificate needs ca under [tls]")

    def peer(self, ae_title: str) -> Peer | None:
        return next((peer for peer in self.peers if peer.ae_title == ae_title), None)


def load_config(path: Path | None) -> Config:
    """Read the file, or give the defaults. Relative paths start at the file's folder."""
    if path is None:
        return Config()

    def to_path(_: type, value: Any) -> Path:
        if not isinstance(value, str) or not value:
            raise TypeError("Expected a path in quotes")
        return path.absolute().parent / Path(value).expanduser()

    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return msgspec.convert(document, Config, dec_hook=to_path)
    except OSError as error:
        raise InputError(f"cannot read the configuration {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {_explain(str(error))}") from None


def _explain(message: str) -> str:
    message = message.replace("`$.", "`").replace("Object contains unknown field", "unknown key")
    message = message.replace("Object missing required field", "missing key")
    message = re.sub(
        r"`str` matching regex '.*'", "an AE title of 1 to 16 ASCII characters", message
    )
    if unknown := re.match(r"unknown key `(.*?)`", message):
        keys = {key for section in Section.__subclasses__() for key in section.__struct_fields__}
        close = difflib.get_close_matches(unknown[1].lower(), keys - {unknown[1]}, n=1)
        if close and unknown[1] not in keys:
            message += f" (did you mean `{close[0]}`?)"
    return message
