"""Checking that files, catalogue and index agree."""

from collections.abc import Iterator

from dicom_node.archive import catalogue
from dicom_node.archive.catalogue import CONTENTS, INSTANCES, SERIES, STUDIES, TRASH, Instance
from dicom_node.archive.spool import checksum
from dicom_node.service.pipeline.intake import take_arrivals
from dicom_node.service.progress import Progress
from dicom_node.service.site import Site
from dicom_node.service.state.aliases import is_alias
from dicom_node.service.state.history import PROVENANCE
from dicom_node.service.upkeep.backup import held_files
from index.files import locked
from index.store.cases import CASES
from index.store.database import Transaction


def verify(site: Site, progress: Progress) -> list[str]:
    """One line for each fault. It reads every stored byte, and may run beside `serve`."""
    with locked(site.lock_file("trash")):
        on_disk = {str(path.relative_to(site.objects)) for path in site.objects.glob("*/*")}
        take_arrivals(site)
        with site.database.read() as txn:
            faults = [*_study_faults(site, txn), *_case_faults(site, txn)]
            on_disk.difference_update(held_files(txn), TRASH.scan(txn))
            faults += [f"objects/{file} belongs to no record" for file in sorted(on_disk)]
            total = INSTANCES.count(txn)
            for done, instance in enumerate(INSTANCES.scan(txn), 1):
                if fault := _object_fault(site, txn, instance):
                    faults.append(f"study {site.aliases.study(instance.study_uid)}: {fault}")
                progress("Verifying", done, total)
    return faults


def _object_fault(site: Site, txn: Transaction, instance: Instance) -> str | None:
    if not instance.file:
        return None if CONTENTS.get(txn, instance.uid) else "a result has no content"
    path = site.objects / instance.file
    try:
        is_whole = (path.stat().st_size, checksum(path)) == (instance.size, instance.crc32)
    except OSError as error:
        return f"objects/{instance.file}: {error.strerror}"
    return None if is_whole else f"objects/{instance.file} has changed since it was received"


def _study_faults(site: Site, txn: Transaction) -> Iterator[str]:
    for study in STUDIES.scan(txn):
        try:
            listed = len(catalogue.instances_of(txn, study.uid))
        except LookupError:
            listed = -1
        if not listed == study.instances == sum(s.instances for s in SERIES.scan(txn, study.uid)):
            yield f"study {site.aliases.study(study.uid)}: its counts and its instances disagree"


def _case_faults(site: Site, txn: Transaction) -> Iterator[str]:
    for cases in CASES.values():
        for row, case, _ in cases.scan(txn):
            try:
                cases.piece(txn, row)
                if is_alias(case.id) and case.source:
                    PROVENANCE.need(txn, case.id)
                    STUDIES.need(txn, case.study_uid)
            except LookupError as error:
                yield f"case {site.aliases.case(case)}: {error}"
            vectors = cases.descriptors(txn, row).values()
            if cases.row_of(txn, case.id) != row or any(vector is None for vector in vectors):
                yield f"case {site.aliases.case(case)}: its id or a descriptor is not indexed"
