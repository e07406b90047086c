"""Rebuild the reference library and its model: `python -m training.reference DATA_DIR`."""

import argparse
from pathlib import Path

import numpy as np

from index.cases import Case
from index.kinds import Examples
from index.learning.packing import pack
from index.nifti import read_ct, read_mask
from index.nodules.features.names import DESCRIPTOR
from index.nodules.features.vector import feature_vector
from index.nodules.nodule import Nodule
from index.nodules.ranking.lessons import Lessons
from index.nodules.ranking.model import NoduleModel
from index.reference.library import LIBRARY_FILE, MODEL_FILE, LibraryFile
from index.tables.cases import CaseRow, read_case_table


def reference_case(row: CaseRow) -> tuple[Case, np.ndarray]:
    assert row.mask
    nodule = Nodule.cut(read_ct(row.image), read_mask(row.mask))
    case = Case(
        row.id,
        "nodule",
        "mask",
        row.patient_id,
        label=row.label,
        ratings=row.ratings,
        diameter_mm=nodule.diameter_mm,
        is_reference=True,
    )
    return case, feature_vector(nodule)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="the folder that holds nodules/cases.csv")
    table = read_case_table(parser.parse_args().data_dir / "nodules" / "cases.csv")
    cases, vectors = zip(*map(reference_case, sorted(table.rows, key=lambda r: r.id)), strict=True)
    library = LibraryFile(list(cases), {DESCRIPTOR: np.array(vectors)})
    model = NoduleModel.fit(Lessons.of(Examples(library.cases, library.descriptors)))
    LIBRARY_FILE.write_bytes(pack(library))
    MODEL_FILE.write_bytes(model.to_bytes())
    print(f"{len(cases)} nodules, model {model.version}")


if __name__ == "__main__":
    main()
