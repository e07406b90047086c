"""The job that refits a kind's model, and activates it if it is no worse."""

import logging
import time
from dataclasses import dataclass
from functools import partial
from typing import cast

from dicom_node.service.pipeline.work import Work
from dicom_node.service.site import Site
from dicom_node.service.state import jobs
from dicom_node.service.state.history import PROGRESS
from dicom_node.service.state.jobs import Job
from dicom_node.service.state.problems import FAILED
from index.cases import KindName
from index.kinds import Examples, Kind, Model
from index.store.cases import CASES, UNLABELLED, StoredModel
from index.store.database import Transaction

log = logging.getLogger(__name__)

_FEWEST_NEW_LABELS = 16
_GROWTH = 1.25


@dataclass(frozen=True)
class Fitted:
    summary: str
    version: str = ""
    state: bytes | None = None  # None if the current model stays


def schedule_training(site: Site, txn: Transaction) -> None:
    """Headers label radiographs unasked, so refit on a quarter more labels, or a new descriptor."""
    cases = CASES["radiograph"]
    labellings = cases.labellings(txn)
    if labellings < _FEWEST_NEW_LABELS or jobs.count(txn, jobs.UPKEEP):
        return
    last, _, names = (PROGRESS.get(txn, ("trained", "radiograph")) or "0").partition(" ")
    has_grown = labellings >= max(int(last) * _GROWTH, int(last) + _FEWEST_NEW_LABELS)
    if has_grown or names != " ".join(site.models.radiographs.descriptor_names):
        jobs.schedule(txn, "train", jobs.UPKEEP, subject="radiograph")
        _note_attempt(txn, site.models.radiographs, labellings)


def train_work(site: Site, txn: Transaction, job: Job) -> Work:
    from index.store.examples import labelled_examples

    kind = site.models.kind(cast(KindName, job.subject))
    cases = CASES[kind.name]
    examples = labelled_examples(txn, kind, site.models.reference(kind.name))
    commit = partial(_commit, kind, cases.labellings(txn), time.time())
    return Work(fit, (kind, examples, cases.model_state(txn)), commit, partial(_warm, site, kind))


def fit(kind: Kind, examples: Examples, current: bytes | None) -> Fitted:
    if not examples.cases:
        return Fitted("skipped: there is no labelled case")
    training = kind.train(examples, kind.load(current))
    if training.model is None:
        return Fitted(training.summary)
    return Fitted(training.summary, training.model.version, training.model.to_bytes())


def build_views(site: Site, txn: Transaction, name: KindName, model: Model) -> None:
    """Search once, so that no user's query waits for a view to be built or a scan to compile."""
    from index.store.library import Scope, StoredLibrary

    cases, reference = CASES[name], site.models.reference(name)
    library = StoredLibrary(txn, cases, Scope(), reference)
    tags = (UNLABELLED, *cases.tags(txn).values())
    row = next((row for tag in tags for row in cases.rows_with_tag(txn, tag)), None)
    query = {} if row is None else cases.descriptors(txn, row)
    if query.keys() & site.models.kind(name).descriptor_names:
        model.rank(query, library, 1)
    elif reference:
        matrices = reference.library.examples.descriptors
        model.rank({name: matrix[0] for name, matrix in matrices.items()}, library, 1)


def _warm(site: Site, kind: Kind, fitted: Fitted) -> None:
    if fitted.state is not None:
        with site.database.read() as txn:
            build_views(site, txn, kind.name, kind.load(fitted.state))


def _commit(kind: Kind, labellings: int, began: float, txn: Transaction, fitted: Fitted) -> None:
    from index.store.views import remove_views

    cases = CASES[kind.name]
    _note_attempt(txn, kind, labellings)
    FAILED.clear(txn, "", "train", kind.name)
    PROGRESS.put(txn, ("training", kind.name), fitted.summary)
    log.info("training for %ss: %s", kind.name, fitted.summary)
    current = cases.model(txn)
    if fitted.state is not None and not (current and current.version == fitted.version):
        cases.activate(txn, StoredModel(fitted.version, fitted.summary, time.time()), fitted.state)
        remove_views(txn, cases, built_before=began)


def _note_attempt(txn: Transaction, kind: Kind, labellings: int) -> None:
    PROGRESS.put(txn, ("trained", kind.name), " ".join([str(labellings), *kind.descriptor_names]))
