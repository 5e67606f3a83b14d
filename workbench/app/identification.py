"""Identifying the faces in many files, for the `identify` command and the Identify page."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.recognition.recognizer import Identification, Recognizer
from workbench.utils.errors import USER_ERRORS, format_error
from workbench.utils.files import write_text
from workbench.utils.parallel import map_parallel
from workbench.video.sources import VideoFile, is_video

if TYPE_CHECKING:
    from workbench.video.appearances import Appearance

CSV_HEADING = (
    *("path", "name", "score", "closest", "left", "top", "width", "height", "start", "end"),
    "error",
)


def _get_fields(face: Identification | Appearance, *keys: str) -> dict[str, Any]:
    return {key: getattr(face, key) for key in ("name", "suggestion", "score", "box", *keys)}


@dataclass(frozen=True, eq=False)
class FileResult:
    """An image's `faces`, a video's `appearances`, or the `error` that kept it from being read."""

    path: Path
    faces: tuple[Identification, ...] = ()
    appearances: tuple[Appearance, ...] = ()
    error: str = ""

    def as_dict(self) -> dict[str, Any]:
        """Return the entry that `identify --json` prints."""
        faces = [_get_fields(face) | {"matches": dict(face.matches)} for face in self.faces] + [
            _get_fields(each, "start", "end", "is_live") for each in self.appearances
        ]
        return {"path": str(self.path), "faces": faces} | (
            {"error": self.error} if self.error else {}
        )


def identify_file(recognizer: Recognizer, path: Path) -> FileResult:
    """Identify one image or video; an unreadable file gives a result with an `error`."""
    try:
        if not is_video(path):
            return FileResult(path, tuple(recognizer.identify(path)))
        from workbench.video.analysis import find_appearances

        return FileResult(path, appearances=tuple(find_appearances(recognizer, VideoFile(path))))
    except USER_ERRORS as error:
        return FileResult(path, error=format_error(error))


def identify_files(recognizer: Recognizer, paths: Sequence[Path]) -> Iterator[FileResult]:
    """Yield the result of each file, in order."""
    return map_parallel(lambda path: identify_file(recognizer, path), paths, "Identifying")


def _create_csv_rows(entry: dict[str, Any]) -> Iterator[list[Any]]:
    for face in entry["faces"]:
        closest = next(iter(face.get("matches", ())), "")
        times = [round(face[key], 3) if key in face else "" for key in ("start", "end")]
        score = round(face["score"], 4)
        yield [entry["path"], face["name"] or "", score, closest, *face["box"], *times, ""]
    if not entry["faces"]:
        yield [entry["path"], *[""] * (len(CSV_HEADING) - 2), entry.get("error", "no face")]


def write_results_csv(path: Path, entries: Sequence[dict[str, Any]]) -> None:
    """Write a row per face, and per file without one. `entries` are `FileResult.as_dict`s."""
    from workbench.reporting.tables import write_csv_rows

    stream = io.StringIO()
    write_csv_rows(stream, [CSV_HEADING, *(r for each in entries for r in _create_csv_rows(each))])
    write_text(path, stream.getvalue(), "utf-8-sig")
