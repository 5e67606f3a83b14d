"""Copies of images and videos with a box and a name on each face."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
lazy import av

from workbench.datasets.images import read_image
from workbench.recognition.recognizer import Recognizer
from workbench.reporting.fonts import select_font_families
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.files import atomic_write
from workbench.utils.parallel import map_parallel
from workbench.utils.text import truncate_text
from workbench.video.analysis import find_appearances, read_frames
from workbench.video.appearances import Appearance
from workbench.video.sources import Frame, VideoFile, is_video

_NAMED_COLOR, _UNKNOWN_COLOR = "#0072b2", "#555555"
_MAX_LABEL_LENGTH = 40
_MAX_STEM_BYTES = 200
_TIME_BASE = Fraction(1, 90_000)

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
    counters: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(1))
    output_paths = []
    for path in paths:
        stem = os.fsencode(path.stem)[:_MAX_STEM_BYTES].decode(errors="ignore")
        suffix = ".jpg" if path.suffix.lower() in (".jpg", ".jpeg", ".heic", ".heif") else ".png"
        suffix = ".mp4" if is_video(path) else suffix
        numbers = counters[(stem + suffix).casefold()]
        names = (f"{stem}-annotated{f'-{n}' if n > 1 else ''}{suffix}" for n in numbers)
        name = next(name for name in names if get_key(directory / name) not in used_keys)
        used_keys.add(get_key(directory / name))
        output_paths.append(directory / name)
    return output_paths


def _get_label(appearance: Appearance) -> str | None:
    if appearance.is_possible_photo:
        return f"Possible photo: {appearance.name}" if appearance.name else "Possible photo"
    return appearance.name


def _draw_video_frames(recognizer: Recognizer, video: VideoFile) -> Iterator[Frame]:
    """Yield the frames with their labels. A first pass gives each appearance its final name."""
    boxes_by_frame = []
    appearances = find_appearances(
        recognizer,
        video,
        lambda _, faces: boxes_by_frame.append([(face.track_id, face.box) for face in faces]),
    )
    labels = {key: _get_label(a) for a in appearances for key in (a.track_id, *a.merged_ids)}
    for frame, boxes in zip(read_frames(video), boxes_by_frame, strict=False):
        labeled_boxes = [(labels[key], box) for key, box in boxes if key in labels]
        yield Frame(np.asarray(draw_labels(frame.image, labeled_boxes)), frame.time)


def write_video(path: Path, frames: Iterable[Frame]) -> None:
    """Write `frames` at their own times, as H.264 in MP4, which browsers play."""
    with atomic_write(path) as file, av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        encoder = stream.cctx
        encoder.time_base = _TIME_BASE
        for index, frame in enumerate(frames):
            if index == 0:  # The chroma planes need even sides.
                encoder.height, encoder.width = (side + side % 2 for side in frame.image.shape[:2])
            picture = av.VideoFrame.from_ndarray(frame.image, "rgb24")
            picture.pts, picture.time_base = round(frame.time / _TIME_BASE), _TIME_BASE
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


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
            write_video(output_path, _draw_video_frames(recognizer, VideoFile(Path(entry["path"]))))
            return output_path
        boxes = [(face["name"], face["box"]) for face in entry["faces"]]
        image = draw_labels(read_image(entry["path"]), boxes)
        with atomic_write(output_path) as stream:
            image.save(stream, "JPEG" if output_path.suffix == ".jpg" else "PNG", quality=92)
        return output_path

    return list(map_parallel(write_copy, jobs, "Writing annotated copies"))
