"""The Python API. The commands call the same methods, and each imports only what it needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dicom_node.service.progress import Progress, silent
from index.errors import InputError

if TYPE_CHECKING:
    from dicom_node.findings import Finding
    from dicom_node.service.pipeline.workers import Pool
    from dicom_node.service.tasks.describing import Remark
    from dicom_node.service.tasks.importing import Imported
    from dicom_node.service.tasks.labelling import Labelled
    from dicom_node.service.tasks.querying import Searched
    from index.cases import KindName
    from index.evaluation.report import Report
    from index.volume import Point

AnyPath = str | PathLike[str]


class Node:
    """One data folder. It may be the one that a running node serves."""

    def __init__(
        self,
        config: AnyPath | None = None,
        *,
        data_dir: AnyPath | None = None,
        scheduler: str | None = None,
        progress: Progress = silent,
    ) -> None:
        from msgspec.structs import replace

        from dicom_node.config import load_config
        from dicom_node.service.site import Site

        settings = load_config(None if config is None else Path(config))
        self.site = Site(replace(settings, data_dir=Path(data_dir or settings.data_dir)))
        self.progress, self._scheduler = progress, scheduler

    def add(self, *paths: AnyPath) -> Imported:
        """Index case tables, images and DICOM. What fails is listed in `failures`."""
        from dicom_node.service.tasks.importing import import_paths

        with self.pool() as pool:
            return import_paths(self.site, pool, [Path(path) for path in paths], self.progress)

    def describe(self, path: AnyPath, seed: Point | None = None) -> list[Finding]:
        """The findings in an image, a table or a DICOM folder, with their descriptors."""
        from dicom_node.service.tasks.describing import describe

        with self.pool() as pool:
            items = describe(self.site, pool, Path(path), seed, self.progress)
            return [finding for item in _strictly(items) for finding in item.findings]

    def search(self, path: AnyPath, **options: Any) -> list[Searched]:
        """The neighbours of each finding. It takes the options of `searching`."""
        return list(_strictly(self.searching(path, **options)))

    def searching(
        self,
        path: AnyPath,
        *,
        seed: Point | None = None,
        k: int | None = None,
        method: str | None = None,
        distance: str | None = None,
        labels: Sequence[str] = (),
        scope: str = "labelled",
        out: AnyPath | None = None,
        sheet: bool = False,
    ) -> Iterator[Searched | Remark]:
        """Results as they come. A row that fails gives a remark, where `search` would raise."""
        from dicom_node.service.answers.options import Options
        from dicom_node.service.tasks.querying import query

        labels = (labels,) if isinstance(labels, str) else tuple(labels)
        options = Options(seed, k, method, distance, labels, scope, sheet=sheet)
        with self.pool() as pool:
            folder = None if out is None else Path(out)
            yield from query(self.site, pool, Path(path), options, folder, self.progress)

    def label(self, path: AnyPath) -> Labelled:
        from dicom_node.service.tasks.labelling import apply_labels

        return apply_labels(self.site, Path(path))

    def train(self) -> dict[KindName, str]:
        from dicom_node.service.tasks.learning import train

        with self.pool() as pool:
            return train(self.site, pool, self.progress)

    def evaluate(self, path: AnyPath, cubes: Sequence[AnyPath] = ()) -> Report:
        from dicom_node.service.tasks.evaluating import evaluate

        with self.pool() as pool:
            return evaluate(self.site, pool, Path(path), [*map(Path, cubes)], self.progress)

    def export(self, path: AnyPath, kind: KindName = "nodule") -> int:
        """Write the site's cases of one kind as CSV, and return how many."""
        from dicom_node.service.tasks.exporting import export

        if kind not in ("nodule", "radiograph"):
            raise InputError("the kind is nodule or radiograph")
        with Path(path).open("w", encoding="utf-8", newline="") as stream:
            return export(self.site, kind, stream)

    def status(self) -> dict[str, Any]:
        from dicom_node.service.status import status

        return status(self.site)

    @contextmanager
    def pool(self) -> Iterator[Pool]:
        """The cluster, if a scheduler was given, or else a process for each core."""
        config = self.site.config
        if self._scheduler:
            from dicom_node.service.pipeline.cluster import connect

            with connect(self._scheduler, config.tls, self.site.model_dir) as cluster:
                yield cluster
        else:
            from dicom_node.service.pipeline.workers import Workers

            with Workers(config.analysis.workers, config.analysis.timeout_seconds, 15) as workers:
                yield workers


def _strictly(items: Iterator[Any]) -> Iterator[Any]:
    from dicom_node.service.tasks.describing import Remark

    for item in items:
        if not isinstance(item, Remark):
            yield item
        elif item.is_failure:
            raise InputError(item.text)
