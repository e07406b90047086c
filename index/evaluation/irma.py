"""The IRMA data set of ImageCLEFmed 2009: its folder, and its hierarchical error."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from index.cases import Label
from index.errors import InputError
from index.evaluation.radiograph_scores import report_trials
from index.evaluation.radiograph_trials import MapRows, describe_rows, run_trials
from index.evaluation.report import Report, Table
from index.radiographs.kind import RadiographKind
from index.radiographs.picture import read_picture
from index.tables.cases import CaseRow

_TRAINING_CODES, _TEST_CODES, _TREE = "*train_codes*.csv", "*test_codes*.csv", "*codes*.txt"
_DEPTH = 4
_CODE = re.compile(r"([\w*]{4})-?([\w*]{3})-?([\w*]{3})-?([\w*]{3})")
_CLASS_COLUMN = "05_class"  # the 57 classes of 2005, which the Gabor-Radon paper trains on


@dataclass(frozen=True)
class CodeTree:
    """For each of the four axes, how many children each prefix of a code has."""

    children: Sequence[Counter[str]]

    @classmethod
    def read(cls, path: Path) -> "CodeTree":
        axes: list[set[str]] = []
        for line in _lines(path):
            if line.startswith("**"):
                axes.append(set())
            elif axes and (entry := re.match(r"\s*\[(\w+)\]", line)):
                axes[-1].add(entry[1])
        if len(axes) != _CODE.groups:
            raise InputError(f"the IRMA code tree does not have four axes: {path}")
        return cls([Counter(code[:-1] for code in axis) for axis in axes])

    def error(self, truth: str, predicted: str) -> float:
        """From 0 to 1, for codes in the form TTTT-DDD-AAA-BBB."""
        axes = zip(self.children, truth.split("-"), predicted.split("-"), strict=True)
        return float(np.mean([_axis_error(*axis) for axis in axes]))


def _axis_error(children: Counter[str], truth: str, predicted: str) -> float:
    """A mistake counts for more the earlier it is and the fewer choices there were."""
    if truth.startswith("C"):  # clutter
        return 0
    costs = []
    is_wrong = is_unsure = False
    for right, given in zip(truth, predicted, strict=True):
        is_unsure |= given == "*"
        is_wrong |= given != right and not is_unsure
        is_excused = given == "*" and right == "0"
        costs.append(1 if is_wrong else 0.5 if is_unsure and not is_excused else 0)
    weights = [1 / ((at + 1) * max(children[truth[:at]], 1)) for at in range(len(truth))]
    return float(np.average(costs, weights=weights))


def is_irma_folder(folder: Path) -> bool:
    return bool(_find(folder, _TRAINING_CODES) and _find(folder, _TEST_CODES))


def evaluate_irma(folder: Path, kind: RadiographKind, *, map_rows: MapRows = map) -> Report:
    """Search the training images that have a class for every test image."""
    if not is_irma_folder(folder):
        raise InputError(f"no {_TRAINING_CODES} and {_TEST_CODES} in {folder}")
    if not (trees := _find(folder, _TREE)):
        raise InputError(f"the IRMA error needs the code tree: put codes.txt in {folder}")
    tree = CodeTree.read(trees[0])
    images = {path.stem: path for path in _find(folder, "*.png")}
    training = _read_codes(_find(folder, _TRAINING_CODES)[0], "train", images)
    test = _read_codes(_find(folder, _TEST_CODES)[0], "test", images)
    codes = {row.id: code for row, code in training + test}
    rows = [row for row, _ in training if row.label] + [row for row, _ in test]

    described = describe_rows(rows, kind, read_picture, map_rows)
    is_test = np.array([row.id.startswith("test/") for row in described.rows])
    if is_test.all() or not any(row.label for row in compress(described.rows, is_test)):
        raise InputError("the IRMA folder lacks its training images or its test images")
    trials = run_trials(described, kind, [is_test])
    code_at = [codes[row.id] for row in described.rows]
    errors = {
        name: sum(
            tree.error(code_at[query], code_at[match])
            for query, match in zip(trials.queries, matches[:, 0], strict=True)
        )
        for name, matches in trials.matches.items()
    }
    table = Table(
        "IRMA error",
        ["Method", "Error"],
        [[name, f"{error:.2f}"] for name, error in errors.items()],
        f"Summed over {len(trials.queries)} test images, each against its first match. "
        f"As in a node, a classifier learns from {kind.max_examples} images at most.",
    )
    report = report_trials(described, trials, read_picture)
    scores = {**report.scores, "irma_error": errors}
    return replace(report, sections=[table, *report.sections], scores=scores)


def _find(folder: Path, pattern: str) -> list[Path]:
    """Unpacking the archives leaves their files at various depths."""
    return [path for depth in range(_DEPTH) for path in sorted(folder.glob("*/" * depth + pattern))]


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _read_codes(path: Path, part: str, images: dict[str, Path]) -> list[tuple[CaseRow, str]]:
    records = csv.DictReader(_lines(path), delimiter=";", restval="")
    rows = []
    try:
        if not {"image_id", "irma_code"} <= set(records.fieldnames or ()):
            raise InputError(f"no columns image_id;irma_code in {path}")
        for record in records:
            if not (axes := _CODE.fullmatch(record["irma_code"].strip())):
                raise InputError(f"line {records.line_num} has no IRMA code: {path}")
            code, name = "-".join(axes.groups()), record["image_id"].strip()
            group = record.get(_CLASS_COLUMN, code).strip()
            label = Label(group, "opinion") if group[:1].isdigit() and group != "0" else None
            image = images.get(name, path.parent / f"{name}.png")
            row = CaseRow(records.line_num, f"{part}/{name}", "radiograph", image, label=label)
            rows.append((row, code))
    except csv.Error as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if not rows:
        raise InputError(f"no images are listed in {path}")
    return rows
