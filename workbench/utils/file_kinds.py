"""Classifying existing files, so that an output never replaces an input."""

import json
import os
import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from workbench.utils.errors import WorkbenchError

MODEL_SUFFIX = ".fwm"
MODEL_MANIFEST = "model.json"
IMAGE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "avif bmp gif heic heif jfif jp2 jpe jpeg jpg mpo pbm pgm png pnm ppm tif tiff webp".split()  # noqa: E501, SIM905
)

_HEADER_BYTES = 2**16
_SIGNATURES = {
    rb"(?s)PK\x03\x04.{26}model\.json": "model",
    rb"(?s)PK\x03\x04.{26}\w+\.npy": "npz",
    rb"PK": "zip",
    rb"\x89PNG": "png",
    rb"\xff\xd8\xff": "jpg",
    rb"GIF8": "gif",
    rb"P[1-6]\s": "pgm",
    rb"%PDF": "pdf",
    rb"(?i)<!doctype html": "html",
    rb"(?s)(<\?xml.{0,300})?<svg": "svg",
}
_RECIPE_KEYS = {"method", "features", "kernel", "false_accept"}
_IMAGE_NAME = re.compile(rf"(?i)({'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})\b")
# "Ann 1 2" or "Ann 1 Bob 3", with any separator.
_PAIR_LINE = re.compile(r"[^,;\t]+[,;\t ]+\d+([,;\t ]+[^,;\t]+)?[,;\t ]+\d+[,;\t ]*")


def _read_header(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_HEADER_BYTES)


def _is_recipe(header: bytes) -> bool:
    try:
        settings = json.loads(header)
    except ValueError, RecursionError:
        return False
    return isinstance(settings, dict) and bool(settings.keys() & _RECIPE_KEYS)


def detect_file_kind(path: Path, suffix: str | None = None) -> str:
    """Return "model", "recipe" or a format's suffix. Unrecognised content goes by `suffix`."""
    header = _read_header(path)
    for pattern, kind in _SIGNATURES.items():
        if re.match(pattern, header):
            return kind
    if _is_recipe(header):
        return "recipe"
    suffix = (path.suffix if suffix is None else suffix).lower()
    return "model" if suffix == MODEL_SUFFIX else suffix[1:] or "data"


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """Raise `WorkbenchError` if the output `path` is one of `inputs`, whatever it holds."""
    if path.is_file() and any(each.is_file() and path.samefile(each) for each in inputs):
        raise WorkbenchError(
            f"The output would replace the input file {path}; choose another name."
        )


def check_output_path(path: Path, kind: str) -> None:
    """Raise `WorkbenchError` unless a file of `kind` may be written at `path`."""
    if not path.exists():
        if not path.resolve().parent.is_dir():
            raise WorkbenchError(
                f"Cannot write {path}: the directory {path.parent} does not exist."
            )
        return
    if not path.is_file():
        raise WorkbenchError(f"Cannot write {path}: it is not a regular file.")
    if path.stat().st_size and (existing_kind := detect_file_kind(path)) != kind:
        raise WorkbenchError(
            f"{path} exists and is not a {kind} file (its kind is {existing_kind}); choose "
            "another output name."
        )


def _describe_list(path: Path, header: bytes) -> str:
    """Return what the text file `path` lists, if a dataset or an experiment could read it."""
    text = header.replace(b"\0", b"").decode(errors="ignore").replace('"', "")
    lines = [line[:300] for line in text.splitlines() if line.strip()][:20]
    cells = (cell.strip() for line in lines for cell in re.split(r"[,;\t]| (?=\S+$)", line))
    if _IMAGE_NAME.search(text) or any(os.path.isfile(path.parent / cell) for cell in cells):  # noqa: PTH113
        return "lists images in other columns than this table"
    pair_count = sum(bool(_PAIR_LINE.fullmatch(line)) for line in lines[1:])
    return "lists pairs of images" if 2 * pair_count > len(lines[1:]) else ""


def _list_members(path: Path) -> set[str]:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return set(archive.namelist())
    return set()


def check_replacement(path: Path, replacement: Path) -> None:
    """Raise `WorkbenchError` unless `path` is absent, or an earlier output like `replacement`.

    Inputs and outputs share three formats, in which the content tells them apart.
    """
    kind = detect_file_kind(replacement, path.suffix)
    check_output_path(path, kind)
    if not (path.exists() and (old := _read_header(path))):
        return
    new, cause = _read_header(replacement), ""
    if kind in ("csv", "tsv", "txt") and old.splitlines()[:1] != new.splitlines()[:1]:
        cause = _describe_list(path, old)
    elif kind == "png" and b"Matplotlib" in new and b"Matplotlib" not in old:
        cause = "is an image, not an earlier figure"
    elif kind == "npz" and _list_members(path) != _list_members(replacement):
        cause = "holds other arrays than this export"
    if cause:
        raise WorkbenchError(f"{path} exists and {cause}; choose another output name.")
