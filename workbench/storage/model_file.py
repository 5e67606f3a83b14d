"""Writing and reading the model file, which holds data only. See docs/formats.md."""

import json
import math
import os
import zipfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path, PureWindowsPath
from typing import IO, Any

import numpy as np
lazy from pydantic import ValidationError

from workbench.datasets.dataset import Dataset, ImportOptions
from workbench.detection.face import Face
from workbench.storage.contents import (
    FORMAT_NAME,
    FORMAT_VERSION,
    FileRevision,
    FittedState,
    ModelContents,
)
from workbench.storage.lazy_faces import CROP_BYTES, CropReader, StoredCrop
from workbench.storage.workspace import encode_workspace
from workbench.utils import progress
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.file_kinds import MODEL_MANIFEST, MODEL_SUFFIX, detect_file_kind
from workbench.utils.files import atomic_write, remove_stale_temporary_files
lazy from workbench.storage.manifest import (
    ArrayEntry,
    CommonManifest,
    Manifest,
    compute_fitted_checksum,
)
lazy from workbench.storage.migrations import migrate_fitted_state, migrate_format_2, read_format_1

MAX_MANIFEST_BYTES = 256 * 2**20
MAX_ARRAY_BYTES = 8 * 2**30

_FACES_MEMBER, _ORIGINALS_MEMBER = "faces.rgb", "originals"
_CHUNK_BYTES = 2**20


def is_model_file(path: Path) -> bool:
    """Decide by the suffix, or by the manifest that every model file starts with."""
    return path.is_file() and (
        path.suffix.lower() == MODEL_SUFFIX or detect_file_kind(path) == "model"
    )


def _get_revision(status: os.stat_result) -> FileRevision:
    return status.st_ino, status.st_size, status.st_mtime_ns


def get_file_revision(path: Path) -> FileRevision | None:
    """Return a value that changes whenever the file does, or None if there is no file."""
    try:
        return _get_revision(path.stat())
    except OSError:
        return None


def _strip_absolute_path(source: str) -> str:
    windows_path = PureWindowsPath(source)
    return windows_path.name if windows_path.root else source


def _get_layout(array: Array) -> dict[str, Any]:
    return {"dtype": array.dtype.newbyteorder("<").str, "shape": array.shape}


def _count_bytes(layout: ArrayEntry) -> int:
    return math.prod(layout.shape) * np.dtype(layout.dtype).itemsize


def _create_manifest(contents: ModelContents) -> bytes:
    dataset, faces = contents.dataset, contents.dataset.faces
    manifest: dict[str, Any] = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "recipe": contents.recipe,
        "framing": asdict(dataset.alignment),
        # A label pattern can name people, and no longer describes a dataset that was edited.
        "import_options": asdict(dataset.import_options if dataset.origin else ImportOptions()),
        "is_edited": contents.is_edited,
        "names": dataset.names,
        "groups": dataset.groups.tolist(),
        "bursts": [face.burst for face in faces],
        "digests": [face.without_original().digest for face in faces],
        "originals": [None if f.original is None else _get_layout(f.original) for f in faces],
        "landmarks": [None if f.landmarks is None else f.landmarks.tolist() for f in faces],
        "sources": [_strip_absolute_path(face.source) for face in faces],
        "flags": [face.flag for face in faces],
        "metadata": [dict(face.metadata) for face in faces],
        "fitted": None,
        "workspace": encode_workspace(contents.workspace),
    }
    if contents.fitted:
        layouts = {name: _get_layout(array) for name, array in contents.fitted.arrays.items()}
        manifest["fitted"] = {"metadata": contents.fitted.metadata, "arrays": layouts}

    def encode_manifest() -> bytes:  # File names can hold lone surrogates.
        return json.dumps(manifest, ensure_ascii=False).encode(errors="replace")

    manifest = json.loads(encode_manifest())  # The checksum covers the values as they are read.
    if contents.fitted:
        manifest["fitted"]["checksum"] = compute_fitted_checksum(manifest)
    return encode_manifest()


def write_model(path: Path, contents: ModelContents) -> FileRevision | None:
    """Write `contents` atomically, and return the revision. Edits go through `update_model`."""
    manifest, faces = _create_manifest(contents), contents.dataset.faces
    if len(manifest) > MAX_MANIFEST_BYTES:
        raise WorkbenchError(
            f"The model's metadata and runs exceed the limit of {MAX_MANIFEST_BYTES >> 20} MB; "
            "delete some runs."
        )
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(MODEL_MANIFEST, manifest)
        with archive.open(_FACES_MEMBER, "w") as member:
            for face in progress.iterate_with_progress(faces, f"Saving {path.name}", len(faces)):
                member.write(face.crop.tobytes())
        if originals := [face.original for face in faces if face.original is not None]:
            _write_arrays(archive, _ORIGINALS_MEMBER, originals)
        for name, array in contents.fitted.arrays.items() if contents.fitted else ():
            _write_arrays(archive, f"fitted/{name}", [array])
    return get_file_revision(path)


def _write_arrays(archive: zipfile.ZipFile, name: str, arrays: list[Array]) -> None:
    with archive.open(name, "w", force_zip64=True) as member:
        for array in arrays:
            buffer = np.ascontiguousarray(array, _get_layout(array)["dtype"]).ravel().view(np.uint8)
            for start in range(0, len(buffer), _CHUNK_BYTES):
                progress.check_cancelled()
                member.write(buffer[start : start + _CHUNK_BYTES].data)


def read_model(path: Path) -> ModelContents:
    """Read everything but the faces' pixels.

    Raises `WorkbenchError` for a missing, damaged, foreign or newer file.
    """
    try:
        stream = path.open("rb")
    except OSError as error:
        raise WorkbenchError(f"Cannot open the model {path}: {error.strerror}.") from error
    remove_stale_temporary_files(path)
    try:
        with stream, zipfile.ZipFile(stream) as archive:
            return _read_archive(archive, stream, path)
    except WorkbenchError as error:
        raise WorkbenchError(f"Cannot open {path}: {error}") from error
    except progress.Cancelled, MemoryError:
        raise
    except Exception as error:  # Damage can surface as nearly any type of error.
        raise WorkbenchError(
            f"{path} is damaged or is not a Face Workbench model ({format_cause(error):.120})."
        ) from error


def format_cause(error: Exception) -> str:
    """Return the text of `error`; of a failed validation, only the first field's."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or MODEL_MANIFEST}: {first['msg']}"


def _read_archive(archive: zipfile.ZipFile, stream: IO[bytes], path: Path) -> ModelContents:
    if archive.getinfo(MODEL_MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise WorkbenchError(f"its manifest exceeds the limit of {MAX_MANIFEST_BYTES >> 20} MB.")
    with archive.open(MODEL_MANIFEST) as member:
        document = json.loads(member.read(MAX_MANIFEST_BYTES))
    version = document["version"]
    if document["format"] != FORMAT_NAME or type(version) is not int or version < 1:
        raise ValueError(f"format must be {FORMAT_NAME}, with a version from 1")
    if version > FORMAT_VERSION:
        raise WorkbenchError(
            f"its format {version} comes from a newer version; update Face Workbench."
        )
    revision = _get_revision(os.fstat(stream.fileno()))
    if version == 1:
        old_manifest, faces = read_format_1(archive, document)
        dataset = _create_dataset(old_manifest, faces, ImportOptions(), path)
        return ModelContents(dataset, old_manifest.recipe, None, {}, True, revision)
    manifest = Manifest.model_validate(migrate_format_2(document) if version == 2 else document)
    face_member = _get_member(archive, _FACES_MEMBER, len(manifest.names) * CROP_BYTES)
    faces = _create_faces(manifest, CropReader(stream, face_member, path))
    if layouts := {row: layout for row, layout in enumerate(manifest.originals) if layout}:
        _check_array_sizes(layouts.values(), revision[1])
        originals = _read_arrays(archive, _ORIGINALS_MEMBER, list(layouts.values()))
        for row, original in zip(layouts, originals, strict=True):
            faces[row] = faces[row].with_original(original)
    fitted = None
    if manifest.fitted and manifest.fitted.checksum == compute_fitted_checksum(document):
        _check_array_sizes(manifest.fitted.arrays.values(), revision[1])
        arrays = {
            name: _read_arrays(archive, f"fitted/{name}", [layout])[0]
            for name, layout in manifest.fitted.arrays.items()
        }
        fitted = FittedState(manifest.fitted.metadata, arrays)
        fitted = migrate_fitted_state(fitted) if version == 2 else fitted
    dataset = _create_dataset(manifest, faces, manifest.import_options, path)
    workspace, is_edited = manifest.workspace, manifest.is_edited
    return ModelContents(dataset, manifest.recipe, fitted, workspace, is_edited, revision)


def _get_member(archive: zipfile.ZipFile, name: str, expected_size: int) -> zipfile.ZipInfo:
    member = archive.getinfo(name)
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} must be stored without compression")
    if member.file_size != expected_size:
        raise ValueError(f"{name} must have {expected_size} bytes; got {member.file_size}")
    return member


def _create_faces(manifest: Manifest, reader: CropReader) -> list[Face]:
    return [
        Face(
            StoredCrop(reader, index, manifest.digests[index]),
            landmarks=None if landmarks is None else np.array(landmarks),
            source=manifest.sources[index],
            flag=manifest.flags[index],
            burst=manifest.bursts[index],
            metadata=manifest.metadata[index],
            frame_size=manifest.framing.crop_size,
        )
        for index, landmarks in enumerate(manifest.landmarks)
    ]


def _create_dataset(
    manifest: CommonManifest, faces: list[Face], options: ImportOptions, path: Path
) -> Dataset:
    return Dataset(
        tuple(faces),
        tuple(manifest.names),
        np.unique(manifest.groups, return_inverse=True)[1],
        manifest.framing.to_config(),
        title=path.name,
        origin=path,
        layout="A saved model",
        import_options=options,
    )


def _check_array_sizes(layouts: Iterable[ArrayEntry], file_size: int) -> None:
    if (size := sum(map(_count_bytes, layouts))) > file_size:
        raise ValueError("the arrays are larger than the file")
    if size > MAX_ARRAY_BYTES:
        raise WorkbenchError(f"its arrays exceed the limit of {MAX_ARRAY_BYTES >> 30} GiB.")


def _read_arrays(archive: zipfile.ZipFile, name: str, layouts: list[ArrayEntry]) -> list[Array]:
    arrays = []
    with archive.open(_get_member(archive, name, sum(map(_count_bytes, layouts)))) as member:
        for layout in layouts:
            buffer = np.empty(_count_bytes(layout), np.uint8)
            for start in range(0, len(buffer), _CHUNK_BYTES):  # Chunks avoid a second full copy.
                progress.check_cancelled()
                chunk = buffer[start : start + _CHUNK_BYTES]
                chunk[:] = np.frombuffer(member.read(len(chunk)), np.uint8)
            arrays.append(buffer.view(layout.dtype).reshape(layout.shape))
    return arrays
