"""Rebuild the reference library and its model: `python -m training.reference DATA_DIR`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from index.cases import Case
from index.learning.packing import pack
from index.nifti import read_ct, read_mask
from index.nodules.features.names import DESCRIPTOR
from index.nodules.features.vector import feature_vector
from index.nodules.nodule import Nodule
from index.nodules.ranking.lessons import RATINGS, Lessons
from index.nodules.ranking.model import NoduleModel
from index.nodules.segment import segment
from index.reference.library import LIBRARY_FILE, MODEL_FILE, LibraryFile
from index.tables.cases import CaseRow, read_case_table


def read_rows(data_dir: Path) -> list[CaseRow]:
    table = read_case_table(data_dir / "nodules" / "cases.csv")
    if table.failures:
        raise SystemExit(f"line {table.failures[0].line}: {table.failures[0].message}")
    return sorted(table.rows, key=lambda row: row.id)


def build_library(rows: Sequence[CaseRow]) -> LibraryFile:
    cases, from_mask, from_seed = [], [], []
    for row in rows:
        if not (row.mask and row.seed_mm):
            raise SystemExit(f"line {row.line}: a reference nodule needs a mask and a seed")
        scan = read_ct(row.image)
        outlined = Nodule.cut(scan, read_mask(row.mask))
        from_mask.append(feature_vector(outlined))
        from_seed.append(feature_vector(segment(scan, row.seed_mm)))
        cases.append(
            Case(
                row.id,
                "nodule",
                "mask",
                row.patient_id,
                label=row.label,
                ratings={name: row.ratings[name] for name in RATINGS},
                diameter_mm=round(outlined.diameter_mm, 2),
                is_reference=True,
            )
        )
    return LibraryFile(DESCRIPTOR, cases, np.array(from_mask), np.array(from_seed))


def lessons_of(library: LibraryFile) -> Lessons:
    return Lessons.of(library.examples, library.from_seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="the folder that holds nodules/cases.csv")
    library = build_library(read_rows(parser.parse_args().data_dir))
    model = NoduleModel.fit(lessons_of(library))
    LIBRARY_FILE.write_bytes(pack(library))
    MODEL_FILE.write_bytes(model.to_bytes())
    print(f"{len(library.cases)} nodules, model {model.version}")


if __name__ == "__main__":
    main()
