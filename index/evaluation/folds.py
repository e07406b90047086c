"""Folds that never split a patient."""

import hashlib

FOLDS = 4


def fold_of(patient_id: str, folds: int = FOLDS) -> int:
    """A patient's fold, from the id alone, so that it is the same in every table and model."""
    return int.from_bytes(hashlib.sha256(patient_id.encode()).digest()[:8], "big") % folds
