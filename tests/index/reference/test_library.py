"""If the shipped files are stale, run `python -m training.reference ../shared/data`."""

import numpy as np
import pytest

from index.learning.scaling import Scaler
from index.nifti import read_ct
from index.nodules.features.names import DESCRIPTOR, NAMES
from index.nodules.features.vector import feature_vector
from index.nodules.kind import NoduleKind
from index.nodules.methods import METHODS
from index.nodules.ranking.model import HEADER, NoduleModel
from index.nodules.segment import segment
from index.reference.library import MODEL_FILE, load_reference, read_library
from index.search.memory import MemoryLibrary
from index.tables.cases import read_case_table
from tests import needs
from training.reference import build_library, lessons_of, read_rows

SHIPPED = read_library()


def test_the_files_are_for_todays_descriptor():
    assert load_reference().descriptors[DESCRIPTOR].shape == (738, len(NAMES))
    assert MODEL_FILE.read_bytes().startswith(HEADER)
    assert all(case.is_reference and case.label.basis == "opinion" for case in SHIPPED.cases)


def test_the_library_is_what_the_data_and_the_code_give():
    rows = read_rows(needs.data("nodules").parent)
    assert [(r.id, r.patient_id, r.label) for r in rows] == [
        (c.id, c.patient_id, c.label) for c in SHIPPED.cases
    ]
    rebuilt, scaler = build_library(rows[::12]), Scaler.fit(SHIPPED.from_mask)
    assert rebuilt.cases == SHIPPED.cases[::12]
    for name in ("from_mask", "from_seed"):
        gaps = np.abs(scaler(getattr(rebuilt, name)) - scaler(getattr(SHIPPED, name)[::12]))
        # On another CPU a voxel on a threshold may fall the other way, in a few nodules.
        assert np.quantile(gaps, 0.75, axis=0).max() < 0.01, name


def test_the_model_is_what_the_library_and_the_code_give():
    shipped, refitted = NoduleKind().load(None), NoduleModel.fit(lessons_of(SHIPPED))
    old, new = shipped.lookalike, refitted.lookalike
    labels = [""] * len(SHIPPED.cases)
    assert new.project(SHIPPED.from_seed, labels)[0] == pytest.approx(
        old.project(SHIPPED.from_seed, labels)[0], abs=0.01
    )
    assert new.calibration == pytest.approx(old.calibration, abs=0.02)
    assert new.hedge_doubt == pytest.approx(old.hedge_doubt, abs=0.01)
    # The network's path, and so CMR's setting, depends on rounding. What precedes them does not.
    assert refitted.paper.order[:20].tolist() == shipped.paper.order[:20].tolist()
    assert refitted.paper.network.hidden_weights.shape == shipped.paper.network.hidden_weights.shape


def test_a_nodule_in_its_full_surroundings_finds_its_own_crop():
    crop_at = {row.seed_mm: at for at, row in enumerate(read_rows(needs.data("nodules").parent))}
    model, library, found = NoduleKind().load(None), MemoryLibrary(load_reference()), []
    for cube in read_case_table(needs.data("cubes-native/cases.csv")).rows:
        if cube.seed_mm in crop_at:
            query = {DESCRIPTOR: feature_vector(segment(read_ct(cube.image), cube.seed_mm))}
            hits = model.rank(query, library, 3, METHODS[0]).hits
            found.append(crop_at[cube.seed_mm] in [hit.row for hit in hits])
    assert len(found) >= 5
    assert all(found)
