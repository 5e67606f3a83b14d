"""Classifying existing files, so that an output never replaces a file of another kind."""

import json
import re
from pathlib import Path

from workbench.utils.errors import WorkbenchError

MODEL_SUFFIX = ".fwm"
MODEL_MANIFEST = "model.json"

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
_IMAGE_NAME = re.compile(rb"(?i)\.(jpe?g|png|p[gp]m|gif|bmp|tiff?|webp|hei[cf]|avif)\b")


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


def check_replacement(path: Path, draft: Path) -> None:
    """Raise `WorkbenchError` unless `draft` has the same kind of content as `path`."""
    kind = detect_file_kind(draft, path.suffix)
    check_output_path(path, kind)
    if kind in ("csv", "tsv", "txt") and path.exists():
        # A dataset list and a result table share a format; their first lines tell them apart.
        old, new = _read_header(path), _read_header(draft)
        if _IMAGE_NAME.search(old.replace(b"\0", b"")) and (
            old.splitlines()[:1] != new.splitlines()[:1]
        ):
            raise WorkbenchError(
                f"{path} exists and lists images in other columns than this table; choose "
                "another output name."
            )
