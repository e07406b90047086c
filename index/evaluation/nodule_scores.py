"""The paper's tables and plots, from the matches that each method gave."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from index.evaluation import metrics
from index.evaluation.figures import line_plot
from index.evaluation.nodule_trials import DEFAULT, LONGEST, VOLUME, Trials
from index.evaluation.report import Figure, Table
from index.nodules.methods import DISTANCES, METHODS
from index.nodules.ranking.lessons import MALIGNANT, TOP

_LENGTHS = range(1, LONGEST + 1)
_COMPARED = (DEFAULT, VOLUME, *(f"{method}, {DISTANCES[0]}" for method in METHODS[1:]))


def score_trials(trials: Trials) -> dict[str, Any]:
    """Shares run from 0 to 1. A list has an entry for each length of list, from 1."""
    classes = trials.lessons.classes
    decided = classes <= MALIGNANT
    hits = {
        name: classes[matches[decided]] == classes[decided, None]
        for name, matches in trials.among_decided.items()
    }
    kept = trials.kept_after_move[~np.isnan(trials.kept_after_move)]
    return {
        "classes": list(trials.class_names),
        "queries": int(decided.sum()),
        "default_method": DEFAULT,
        "methods": {name: _method_scores(trials, name, hits[name]) for name in hits},
        "paired_tests": [_paired_test(hits, *pair) for pair in combinations(_COMPARED, 2)],
        "rating_gap_among_unseen": _rating_gap(trials, trials.among_unseen.items()),
        "kept_of_7_after_moving_the_click": float(kept.mean()) if len(kept) else None,
    }


def retrieval_sections(scores: dict[str, Any]) -> list[Table | Figure]:
    methods = scores["methods"]

    def by_length(title: str, key: str) -> Table:
        rows = [[name, *map(_percent, each[key][::2])] for name, each in methods.items()]
        return Table(title, ["Method", *map(str, _LENGTHS[::2])], rows)

    def plot(title: str, key: str, x: Sequence[float], x_label: str) -> Figure:
        lines = {name: 100 * np.array(methods[name][key]) for name in _COMPARED}
        return Figure(title, line_plot(x, lines, x_label, "%"))

    return [
        _summary(scores),
        by_length("Mean precision (%) by length of list", "precision"),
        by_length("Standard deviation of precision (%) by length of list", "precision_sd"),
        Table(
            f"CCPD: queries (%) with at least so many hits in {TOP}",
            ["Method", *map(str, range(1, TOP + 1))],
            [[name, *map(_percent, each["ccpd"][1:])] for name, each in methods.items()],
        ),
        Table(
            f"Paired t tests of precision at {TOP}",
            ["Method", "Against", "Higher (%)", "Equal (%)", "Lower (%)", "p"],
            [
                [
                    *(test["method"], test["against"]),
                    *(_percent(test[key]) for key in ("higher", "equal", "lower")),
                    f"{test['p']:.2g}",
                ]
                for test in scores["paired_tests"]
            ],
            "Nodules of one patient are counted as independent queries.",
        ),
        plot("Mean precision", "precision", _LENGTHS, "Length of list"),
        plot("Queries with no hit", "no_hit", _LENGTHS, "Length of list"),
        plot("CCPD", "ccpd", range(TOP + 1), f"At least so many hits in {TOP}"),
    ]


def _summary(scores: dict[str, Any]) -> Table:
    first, second = scores["classes"]
    note = (
        f"Precision and no-hit share are over {scores['queries']} {first} or {second} queries, "
        "which search the same two classes in the other folds. The rating gap is over all nodules. "
        "A query starts from its seed where it has one; a searched case, from its mask."
    )
    if (gap := scores["rating_gap_among_unseen"]) is not None:
        note += f" Among cases that it was not fitted on, {DEFAULT}'s rating gap is {gap:.3f}."
    if (kept := scores["kept_of_7_after_moving_the_click"]) is not None:
        note += f" Moving the click within the core keeps {kept:.1f} of {DEFAULT}'s {TOP} matches."
    rows = [
        [
            name,
            _percent(each["precision_at_7"]),
            _percent(each["no_hit_at_7"]),
            "" if each["rating_gap"] is None else f"{each['rating_gap']:.3f}",
        ]
        for name, each in scores["methods"].items()
    ]
    columns = ["Method", f"Precision at {TOP} (%)", "No hit (%)", "Rating gap"]
    return Table("Retrieval, in four folds by patient", columns, rows, note)


def _method_scores(trials: Trials, name: str, hits: metrics.Hits) -> dict[str, Any]:
    precisions = [metrics.precision_at(hits, k) for k in _LENGTHS]
    return {
        "precision_at_7": float(precisions[TOP - 1].mean()),
        "no_hit_at_7": metrics.no_hit_share(hits, TOP),
        "rating_gap": _rating_gap(trials, enumerate(trials.among_all[name])),
        "precision": [float(each.mean()) for each in precisions],
        "precision_sd": [float(each.std(ddof=1)) for each in precisions],
        "no_hit": [metrics.no_hit_share(hits, k) for k in _LENGTHS],
        "ccpd": metrics.ccpd(hits, TOP).tolist(),
    }


def _rating_gap(trials: Trials, matches: Iterable[tuple[int, Any]]) -> float | None:
    """Over the pairs of a query and a match that both have the eight ratings."""
    ratings = trials.lessons.ratings
    gaps = np.concatenate([np.abs(ratings[rows] - ratings[query]) for query, rows in matches])
    return None if np.isnan(gaps).all() else float(np.nanmean(gaps))


def _paired_test(hits: dict[str, metrics.Hits], method: str, against: str) -> dict[str, Any]:
    first, second = (metrics.precision_at(hits[name], TOP) for name in (method, against))
    return {
        "method": method,
        "against": against,
        "higher": float(np.mean(first > second)),
        "equal": float(np.mean(first == second)),
        "lower": float(np.mean(first < second)),
        "p": metrics.paired_p_value(first, second),
    }


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"
