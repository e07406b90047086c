"""Keyed aliases, by which logs, the audit trail and other patients' reports name things."""

import base64
import hmac
import re
import secrets

from index.cases import Case
from index.store.database import Database, Transaction
from index.store.table import Table

NAMED: Table[str] = Table("aliases", str)  # from an alias back to what it stands for
_SECRETS: Table[bytes] = Table("secrets", bytes)
TABLES = [NAMED.name, _SECRETS.name]

_ALIAS = re.compile(r"[CPS]-[A-Z2-7]{12}")


def is_alias(text: str) -> bool:
    return _ALIAS.fullmatch(text) is not None


def as_uid(name: str, part: int = 0) -> str:
    """A UID that stands in for a study, series or image of the case with this alias."""
    return f"2.25.{int.from_bytes(name.encode() + bytes([part]), 'big')}"


def from_uid(uid: str) -> str | None:
    if not re.fullmatch(r"2\.25\.[0-9]{1,39}", uid):
        return None
    name = int(uid[5:]).to_bytes(17, "big")[2:-1].decode("latin-1")
    return name if is_alias(name) else None


class Aliases:
    """The key is made with the store and never leaves it, except in a backup."""

    def __init__(self, database: Database) -> None:
        with database.read() as txn:
            key = _SECRETS.get(txn, "alias")
        if key is None:
            with database.write() as txn:
                key = _SECRETS.get(txn, "alias") or secrets.token_bytes(32)
                _SECRETS.put(txn, "alias", key)
        self._key = key

    def patient(self, patient_id: str) -> str:
        return self._name("P", patient_id) if patient_id else ""

    def study(self, study_uid: str) -> str:
        return self._name("S", study_uid) if study_uid else ""

    def case(self, case: Case) -> str:
        """A case from DICOM has an alias for its id; a reference case is public."""
        return case.id if case.is_reference or is_alias(case.id) else self.new_case(case.id)

    def new_case(self, source: str) -> str:
        return self._name("C", source)

    def remember(self, txn: Transaction, patient_id: str, study_uid: str = "") -> None:
        if patient_id:
            NAMED.put(txn, self.patient(patient_id), patient_id)
        if study_uid:
            NAMED.put(txn, self.study(study_uid), study_uid)

    def _name(self, prefix: str, text: str) -> str:
        digest = hmac.digest(self._key, f"{prefix}{text}".encode(errors="replace"), "sha256")
        return f"{prefix}-{base64.b32encode(digest[:10]).decode()[:12]}"
