"""Streaming every score of an experiment to CSV, without holding them in memory."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from workbench.datasets.dataset import Dataset
from workbench.evaluation.split_runner import ScoreSink
from workbench.reporting.tables import write_csv_rows
from workbench.utils import progress
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.file_kinds import check_not_input, check_output_path
from workbench.utils.files import atomic_write

OPEN_SET_SUFFIX, DEVELOPMENT_SUFFIX = "-open-set", "-development"

_MATRIX_HEADING = ("recipe", "split", "image", "person", "claimed", "genuine", "score")


class ScoreWriter:
    """Writes score rows to `path` and its sibling files, which are committed when `stack` ends."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        self._streams: dict[str, IO[str]] = {}

    def write_rows(
        self, heading: Sequence[str], rows: Iterable[Sequence[Any]], stem_suffix: str = ""
    ) -> None:
        if stem_suffix not in self._streams:
            path = self._path.with_stem(self._path.stem + stem_suffix)
            binary_stream = self._stack.enter_context(atomic_write(path))
            stream = io.TextIOWrapper(binary_stream, "utf-8-sig", "replace", newline="")
            self._stack.callback(stream.detach)  # Flushes, and leaves closing to `atomic_write`.
            self._streams[stem_suffix] = stream
            write_csv_rows(stream, [heading])
        write_csv_rows(self._streams[stem_suffix], rows)

    def create_sink(
        self, dataset: Dataset, titles: Sequence[str], stem_suffix: str = ""
    ) -> ScoreSink:
        """Return a sink that writes one row per test image and enrolled person."""
        people = list(dataset.people)

        def iterate_rows(
            index: int, split_index: int, rows: Array, classes: Array, scores: Array
        ) -> Iterator[tuple[Any, ...]]:
            claimed_names = [people[label] for label in classes]
            for row, row_scores in zip(rows.tolist(), scores, strict=True):
                progress.check_cancelled()
                person = dataset.names[row]
                prefix = titles[index], split_index + 1, get_image_name(dataset, row), person
                for claimed, score in zip(claimed_names, row_scores.tolist(), strict=True):
                    yield *prefix, claimed, int(claimed == person), score

        return lambda *matrix: self.write_rows(_MATRIX_HEADING, iterate_rows(*matrix), stem_suffix)


def get_image_name(dataset: Dataset, row: int) -> str:
    return dataset.faces[row].source or f"face {row + 1}"


def check_scores_path(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Raise `WorkbenchError` unless `path` and its sibling files can be written."""
    if path.suffix.lower() != ".csv":
        raise WorkbenchError(f"The file name {path.name} must end in .csv.")
    for stem_suffix in ("", OPEN_SET_SUFFIX, DEVELOPMENT_SUFFIX):
        check_output_path(output := path.with_stem(path.stem + stem_suffix), "csv")
        check_not_input(output, inputs)
