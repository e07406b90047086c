"""Scores of radiograph trials, and their tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from index.evaluation.figures import Tile, sheet
from index.evaluation.metrics import precision_at
from index.evaluation.radiograph_trials import NO_MATCH, Described, K, ReadPiece, Trials
from index.evaluation.report import Figure, Report, Table
from index.radiographs.picture import from_piece
from index.tables.cases import CaseRow

_PRECISION_AT = (5, K)
_MAX_CONFUSION_CLASSES = 30
_SAMPLES, _SAMPLE_MATCHES = 8, 6
_CAPTION_CHARACTERS = 20


def report_trials(described: Described, trials: Trials, read_piece: ReadPiece) -> Report:
    rows = described.rows
    labels = np.array(
        [*(row.label.name if row.label else "" for row in rows), ""]
    )  # last: NO_MATCH
    scored = labels[trials.queries] != ""
    queries = trials.queries[scored]
    matches = {name: found[scored] for name, found in trials.matches.items()}
    truth = labels[queries]
    methods = {name: _accuracies(truth, labels[found]) for name, found in matches.items()}
    folds = trials.folds[scored]
    by_fold = {
        name: [float(np.mean((labels[found[:, 0]] == truth)[folds == f])) for f in np.unique(folds)]
        for name, found in matches.items()
    }
    confusion = _confusion(truth, labels[matches[trials.default][:, 0]])
    agreement = _agreement(rows, labels, queries, matches)

    sections: list[Table | Figure] = [_methods_table(methods, trials), _folds_table(by_fold)]
    if agreement:
        sections.append(_agreement_table(agreement))
    sections.append(_confusion_table(confusion, trials.default))
    sections.append(_samples(rows, labels, queries, matches[trials.default], read_piece))
    if described.failures:
        listed = [[str(row.line), row.id, problem] for row, problem in described.failures]
        sections.append(Table("Rows that failed", ["Line", "Id", "Problem"], listed))
    scores = {
        "kind": "radiograph",
        "cases": len(rows),
        "queries": len(queries),
        "default": trials.default,
        "methods": methods,
        "accuracy_by_fold": by_fold,
        "agreement": agreement,
        "confusion": confusion,
        "failures": [
            {"line": row.line, "id": row.id, "problem": problem}
            for row, problem in described.failures
        ],
    }
    return Report(f"Evaluation of {len(rows)} radiographs", sections, scores)


def _accuracies(truth: NDArray[np.str_], answers: NDArray[np.str_]) -> dict[str, float]:
    hits = answers == truth[:, None]
    by_class = [hits[truth == name, 0].mean() for name in np.unique(truth)]
    return {
        "accuracy": float(hits[:, 0].mean()),
        "balanced_accuracy": float(np.mean(by_class)),
        **{f"precision_at_{k}": float(precision_at(hits, k).mean()) for k in _PRECISION_AT},
    }


def _methods_table(methods: Mapping[str, Mapping[str, float]], trials: Trials) -> Table:
    lines = [
        [name + " (default)" * (name == trials.default), *(f"{x:.1%}" for x in scores.values())]
        for name, scores in methods.items()
    ]
    note = (
        "Accuracy: the first match has the query's label. Balanced: its mean over the classes. "
        "Untrained: with no classifier, as before a site has labels."
    )
    if trials.untrained:
        note += f" {len(trials.untrained)} of the folds got no classifier: {trials.untrained[0]}."
    columns = ["Method", "Accuracy", "Balanced", *(f"Precision at {k}" for k in _PRECISION_AT)]
    return Table("Retrieval", columns, lines, note)


def _folds_table(by_fold: Mapping[str, Sequence[float]]) -> Table:
    lines = [[name, *(f"{x:.1%}" for x in scores)] for name, scores in by_fold.items()]
    return Table("Accuracy by fold", ["Method", *map(str, range(len(lines[0]) - 1))], lines)


def _confusion(truth: NDArray[np.str_], answers: NDArray[np.str_]) -> dict[str, dict[str, int]]:
    return {
        name: dict(Counter(answers[truth == name].tolist())) for name in sorted(set(truth.tolist()))
    }


def _confusion_table(confusion: Mapping[str, Mapping[str, int]], method: str) -> Table:
    names = sorted({*confusion, *(name for answers in confusion.values() for name in answers)})
    if len(names) > _MAX_CONFUSION_CLASSES:
        errors = [(n, a, b) for a in confusion for b, n in confusion[a].items() if a != b]
        commonest = sorted(errors, reverse=True)[:_MAX_CONFUSION_CLASSES]
        lines = [[query, match, str(count)] for count, query, match in commonest]
        return Table(f"Commonest confusions of {method}", ["Query", "First match", "Count"], lines)
    numbers = [str(number) for number in range(1, len(names) + 1)]
    lines = [
        [f"{number} {query}", *(str(confusion.get(query, {}).get(name, 0)) for name in names)]
        for number, query in zip(numbers, names, strict=True)
    ]
    note = "A row is the query's label, and a column that of its first match."
    return Table(f"Confusion matrix of {method}", ["Label", *numbers], lines, note)


def _agreement(
    rows: Sequence[CaseRow],
    labels: NDArray[np.str_],
    queries: NDArray[np.intp],
    matches: Mapping[str, NDArray[np.intp]],
) -> dict[str, dict[str, float]]:
    """For each column of 0 and 1: the share of 1 among the matches of the queries that have 1."""
    agreement = {}
    for column in sorted({name for row in rows for name in row.ratings} - {"fold"}):
        flags = np.array([*(row.ratings.get(column, np.nan) for row in rows), np.nan])
        is_known = ~np.isnan(flags)
        is_flagged = flags[queries] == 1
        if set(flags[is_known]) != {0, 1} or not is_flagged.any():
            continue
        classes = labels[queries[is_flagged]]
        rates = {name: flags[is_known & (labels == name)].mean() for name in set(classes)}
        agreement[column] = {
            "chance": float(flags[is_known].mean()),
            "chance within the class": float(np.mean([rates[name] for name in classes])),
        }
        for name, found in matches.items():
            seen = flags[found[is_flagged]]
            agreement[column][name] = float(np.nansum(seen) / max(np.sum(seen >= 0), 1))
    return agreement


def _agreement_table(agreement: Mapping[str, Mapping[str, float]]) -> Table:
    names = next(iter(agreement.values()))
    lines = [[name, *(f"{shares[name]:.1%}" for shares in agreement.values())] for name in names]
    note = f"Of the {K} matches of each query that has 1 in the column, the share that have 1 too."
    return Table("Likeness beyond the class", ["Method", *agreement], lines, note)


def _samples(
    rows: Sequence[CaseRow],
    labels: NDArray[np.str_],
    queries: NDArray[np.intp],
    matches: NDArray[np.intp],
    read_piece: ReadPiece,
) -> Figure:
    def tile(at: Any, is_hit: bool | None) -> Tile:
        caption = f"{rows[at].id[-_CAPTION_CHARACTERS:]}\n{labels[at][:_CAPTION_CHARACTERS]}"
        return Tile(from_piece(read_piece(rows[at].image)), caption, is_hit)

    lines = []
    for at in np.unique(np.linspace(0, len(queries) - 1, _SAMPLES).astype(int)):
        shown = [match for match in matches[at, :_SAMPLE_MATCHES] if match != NO_MATCH]
        hits = [tile(match, bool(labels[match] == labels[queries[at]])) for match in shown]
        lines.append([tile(queries[at], None), *hits])
    note = "Evenly spaced queries, each followed by its default matches. Orange is another class."
    return Figure("Sample retrievals", sheet(lines), note)
