"""Copies of images and videos with a box and a name on each face."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from workbench.datasets.images import read_image
from workbench.recognition.recognizer import Recognizer
from workbench.reporting.fonts import select_font_families
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.files import atomic_write
from workbench.utils.parallel import map_parallel
from workbench.utils.text import truncate_text
from workbench.video.analysis import find_appearances
from workbench.video.sources import Frame, VideoFile, is_video

_NAMED_COLOR, _UNKNOWN_COLOR = "#0072b2", "#555555"
_MAX_LABEL_LENGTH = 40
_MAX_STEM_BYTES = 200

type LabeledBox = tuple[str | None, Sequence[int]]


@lru_cache(maxsize=256)
def _load_font(text: str, size: int) -> ImageFont.FreeTypeFont:
    properties = font_manager.FontProperties(family=[select_font_families(text)[-1]])
    return ImageFont.truetype(str(font_manager.findfont(properties)), size)


def draw_labels(pixels: Array, boxes: Iterable[LabeledBox]) -> Image.Image:
    """Return a copy of the RGB `pixels` with each (name or None, box) drawn on it."""
    image = Image.fromarray(pixels).copy()
    canvas = ImageDraw.Draw(image)
    for name, (left, top, width, height) in boxes:
        color = _NAMED_COLOR if name else _UNKNOWN_COLOR
        text = truncate_text(name or "Unknown", _MAX_LABEL_LENGTH)
        size = max(11, min(width // 6, max(image.size) // 30))
        font, padding = _load_font(text, size), max(2, size // 5)
        canvas.rectangle((left, top, left + width, top + height), None, color, max(2, size // 7))
        label_width, label_height = font.getlength(text) + 2 * padding, size + 2 * padding
        x, y = max(0, min(left, image.width - label_width)), max(0, top - label_height)
        canvas.rectangle((x, y, x + label_width, y + label_height), color)
        canvas.text((x + padding, y + label_height / 2), text, "white", font, "lm")
    return image


def _choose_output_paths(paths: Sequence[Path], directory: Path) -> list[Path]:
    """Return distinct paths, none of which is an input, even where letter case is ignored."""

    def get_key(path: Path) -> str:
        return str(path.resolve()).casefold()

    used_keys = set(map(get_key, paths))
    output_paths = []
    for path in paths:
        stem = os.fsencode(path.stem)[:_MAX_STEM_BYTES].decode(errors="ignore")
        suffix = ".jpg" if path.suffix.lower() in (".jpg", ".jpeg", ".heic", ".heif") else ".png"
        suffix = ".mp4" if is_video(path) else suffix
        names = (f"{stem}-annotated{f'-{n}' if n > 1 else ''}{suffix}" for n in count(1))
        name = next(name for name in names if get_key(directory / name) not in used_keys)
        used_keys.add(get_key(directory / name))
        output_paths.append(directory / name)
    return output_paths


def _annotate_video(recognizer: Recognizer, path: Path, output_path: Path) -> None:
    video, writer = VideoFile(path), cv2.VideoWriter()
    capture = video.open()
    capture.release()
    # OpenCV writes to a named file only, and not to every name that a user's directory can have.
    with tempfile.TemporaryDirectory() as directory:
        draft_path = Path(directory) / "annotated.mp4"

        def write_frame(frame: Frame, faces: Sequence[Any]) -> None:
            image = draw_labels(frame.image, [(f.name, f.box) for f in faces if f.is_confirmed])
            codec, frame_rate = (
                cv2.VideoWriter.fourcc(*"mp4v"),
                round(1 / capture.frame_interval, 2),
            )
            if not (
                writer.isOpened() or writer.open(str(draft_path), codec, frame_rate, image.size)
            ):
                raise WorkbenchError(f"Cannot write {output_path}: OpenCV has no MPEG-4 encoder.")
            writer.write(cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR))

        try:
            find_appearances(recognizer, video, write_frame)
        finally:
            writer.release()
        with draft_path.open("rb") as draft, atomic_write(output_path) as stream:
            shutil.copyfileobj(draft, stream)


def create_output_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WorkbenchError(
            f"Cannot create the directory {directory}: {error.strerror}."
        ) from error


def write_annotated_copies(
    recognizer: Recognizer, entries: Sequence[dict[str, Any]], directory: Path
) -> list[Path]:
    """Write a copy of each readable file in `entries`, which are `FileResult.as_dict`s."""
    create_output_directory(directory)
    output_paths = _choose_output_paths([Path(entry["path"]) for entry in entries], directory)
    jobs = [job for job in zip(entries, output_paths, strict=True) if "error" not in job[0]]

    def write_copy(job: tuple[dict[str, Any], Path]) -> Path:
        entry, output_path = job
        if output_path.suffix == ".mp4":
            _annotate_video(recognizer, Path(entry["path"]), output_path)
            return output_path
        boxes = [(face["name"], face["box"]) for face in entry["faces"]]
        image = draw_labels(read_image(entry["path"]), boxes)
        with atomic_write(output_path) as stream:
            image.save(stream, "JPEG" if output_path.suffix == ".jpg" else "PNG", quality=92)
        return output_path

    return list(map_parallel(write_copy, jobs, "Writing annotated copies"))
