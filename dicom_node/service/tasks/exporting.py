"""The site's cases, labels and descriptors as a CSV table."""

from collections.abc import Iterator, Sequence
from typing import TextIO

from dicom_node.service.site import Site
from dicom_node.service.state import audit
from index.cases import KindName
from index.store.cases import CASES
from index.tables.write import write_table

_COLUMNS = ("id", "patient", "origin", "label", "label_source", "label_date", "diameter_mm")


def export(site: Site, kind: KindName, stream: TextIO) -> int:
    """Patients appear by alias, so that rows can be grouped and nobody named. Returns the count."""
    cases, names = CASES[kind], site.models.kind(kind).descriptor_names
    site.audit.record(audit.operator(), "export", kind=kind)
    with site.database.read() as txn:
        widths: dict[str, int] = {}
        ratings: dict[str, None] = {}
        for row, case, held in cases.scan(txn):
            ratings |= dict.fromkeys(case.ratings)
            for name in set(held).intersection(names) - widths.keys():
                widths[name] = len(cases.descriptors(txn, row)[name])
        names = [name for name in names if name in widths]

        def rows() -> Iterator[list[object]]:
            for row, case, _ in cases.scan(txn):
                label = case.label
                line: list[object] = [case.id, site.aliases.patient(case.patient_id), case.origin]
                line += [label.name, label.basis, label.date] if label else ["", "", ""]
                line += [case.diameter_mm or "", *(case.ratings.get(name, "") for name in ratings)]
                for name in names:
                    vector = cases.descriptor(txn, row, name)
                    line += [""] * widths[name] if vector is None else vector.tolist()
                yield line

        values = [column for name in names for column in _value_names(kind, name, widths[name])]
        write_table(stream, [*_COLUMNS, *ratings, *values], rows())
        return cases.count(txn)


def _value_names(kind: KindName, descriptor: str, width: int) -> Sequence[str]:
    if kind == "nodule":
        from index.nodules.features.names import NAMES

        return [f"feature_{name}" for name in NAMES]
    return [f"{descriptor}_{number}" for number in range(width)]
