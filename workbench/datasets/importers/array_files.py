"""MATLAB and NumPy files that hold images or feature vectors, and their labels."""

import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
lazy from scipy.io import loadmat, whosmat

from workbench.datasets.directories import is_hidden
from workbench.datasets.images import Opener, create_opener, encode_png
from workbench.datasets.importers.array_images import arrange_images, get_originals, scale_pixels
from workbench.datasets.importers.mat_structure import check_mat_structure
from workbench.datasets.label_inference.column_hypotheses import is_path_column
from workbench.datasets.label_inference.vocabulary import (
    PARTITION_WORDS,
    PERSON_WORDS,
    split_words,
)
from workbench.datasets.listing import PARTITIONS, Entry, Listing, check_image_count
from workbench.features.preprocessing import MAX_IMAGE_SIDE
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.progress import Cancelled

MAX_ARRAY_BYTES = 2 * 2**30
MAX_ARRAY_COUNT = 1000

_EXPECTED = (
    "it needs an array of images or feature vectors and an array with one label per image, such "
    "as fea and gnd, or faces.npy beside labels.npy"
)
_VECTOR_NAME = re.compile(r"(?i)emb|feat|descriptor|encoding|vector")
_PARTITION_AFFIX = re.compile(r"(?i)training|testing|validation|train|test|valid|(?<![a-z])val")

type Arrays = dict[str, Array]


def _read_npy_header(opener: Opener) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    with opener() as stream:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    return shape, dtype


def _read_npy_files(path: Path, openers: dict[str, Opener]) -> Listing:
    """Read arrays by name, after checking their headers. Pickled arrays are never loaded."""
    headers = {name: _read_npy_header(opener) for name, opener in openers.items()}
    byte_count = sum(abs(math.prod(shape)) * max(t.itemsize, 1) for shape, t in headers.values())
    if byte_count > MAX_ARRAY_BYTES or len(headers) > MAX_ARRAY_COUNT:
        raise WorkbenchError(
            f"is past the limit of {MAX_ARRAY_COUNT:,} arrays or "
            f"{MAX_ARRAY_BYTES >> 30} GB unpacked."
        )
    arrays, pickled = {}, [name for name, (_, dtype) in headers.items() if dtype.hasobject]
    for name in (name for name in openers if name not in pickled):
        with openers[name]() as stream:
            arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
    if unread := [name for name in pickled if _is_label_name(name) or len(arrays) < 2]:
        raise WorkbenchError(
            f"{path} holds {unread[0]!r} as pickled objects, which can run code and are not "
            "loaded; save images as one numeric array, and names with .astype(str)."
        )
    return list_arrays(path, arrays)


@contextmanager
def _convert_errors(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except WorkbenchError as error:
        raise WorkbenchError(str(error) if str(path) in str(error) else f"{path} {error}") from None
    except Cancelled:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and SciPy raise many types for damaged data.
        raise WorkbenchError(f"{path} is not a readable {format_name} file ({error}).") from error


def read_npz(path: Path) -> Listing:
    with _convert_errors(path, ".npz"), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        return _read_npy_files(path, {m.filename[:-4]: partial(archive.open, m) for m in members})


def read_npy(path: Path) -> Listing:
    """Read a directory of `.npy` files, or one such file with the labels or data beside it."""
    directory = path if path.is_dir() else path.parent
    files = [file for file in sorted(directory.glob("*.npy")) if not is_hidden(file.name)]
    openers = {file.stem: create_opener(file) for file in (*files, *[path] * path.is_file())}
    with _convert_errors(path, ".npy"):
        shapes = {name: _read_npy_header(opener)[0] for name, opener in openers.items()}
        data_names = {name for name, shape in shapes.items() if sum(n > 1 for n in shape) > 1}
        if path.is_file() and path.stem in data_names:
            for name in data_names - {path.stem, *filter(_is_label_name, data_names)}:
                del openers[name]
        return _read_npy_files(path, openers)


def _is_label_name(name: str) -> bool:
    return not (PERSON_WORDS | {"y"}).isdisjoint(split_words(name))


def _convert_cells(cells: Array) -> Array | None:
    """Convert a MATLAB cell array of strings, numbers or equally sized images."""
    items = [np.asarray(cell) for cell in cells.ravel()]
    if not items or any(item.dtype.kind not in "iufU" for item in items):
        return None
    if all(item.size <= 1 for item in items):
        return np.array([_format_value(item.item()) if item.size else "" for item in items])
    return np.stack(items) if len({item.shape for item in items}) == 1 else None


def _flatten_variables(variables: dict[str, Any]) -> Arrays:
    arrays: Arrays = {}
    for name, value in variables.items():
        if not isinstance(value, np.ndarray):
            continue
        if value.dtype.names and value.size == 1:
            fields = {f"{name}.{field}": value.flat[0][field] for field in value.dtype.names}
            arrays |= _flatten_variables(fields)
        elif (array := _convert_cells(value) if value.dtype == object else value) is not None:
            arrays[name] = array
    return arrays


def read_mat(path: Path) -> Listing:
    """List the images of a MATLAB file, up to version 7."""
    with (
        _convert_errors(path, "MATLAB"),
        path.open("rb") as stream,
        warnings.catch_warnings(action="ignore"),
    ):
        check_mat_structure(stream, MAX_ARRAY_BYTES)
        names = [name for name, _, kind in whosmat(stream) if kind != "sparse"]
        arrays = _flatten_variables(loadmat(stream, variable_names=names, spmatrix=False))
    return list_arrays(path, arrays)


def _format_value(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape").strip()
    if isinstance(value, float):
        return "" if math.isnan(value) else str(int(value) if value.is_integer() else value)
    return str(value).strip()


def _convert_to_column(array: Array, count: int) -> list[str] | None:
    """Return one value per image from a vector or a one-hot matrix."""
    if array.dtype.kind not in "biufUS":
        return None
    if array.size == count and count in array.shape:
        return [_format_value(value) for value in array.ravel().tolist()]
    if array.ndim == 2 and count in array.shape and array.dtype.kind in "biuf":
        matrix = array if len(array) == count else array.T
        if np.isin(matrix, (0, 1)).all() and (matrix.sum(axis=1) == 1).all():
            return list(map(str, matrix.argmax(axis=1).tolist()))
    return None


def _apply_class_names(column: list[str], arrays: Arrays, count: int) -> list[str]:
    """Replace class numbers with the names of an array such as `target_names`."""
    if not all(value.isascii() and value.isdigit() and len(value) < 9 for value in column):
        return column
    numbers = list(map(int, column))
    for name, array in arrays.items():
        is_name_list = not {"names", "classes", "people"}.isdisjoint(split_words(name))
        if is_name_list and array.dtype.kind in "US" and array.size != count:
            offset = int(min(numbers) >= 1 and max(numbers) == array.size)  # MATLAB counts from 1.
            if max(numbers) - offset < array.size:
                return [_format_value(array.flat[number - offset].item()) for number in numbers]
    return column


@dataclass(frozen=True)
class _Part:
    """The images of one partition, with the sample axis first."""

    name: str
    images: Array
    columns: dict[str, list[str]]


def _find_part(arrays: Arrays, all_arrays: Arrays) -> _Part | None:
    """Pair the largest numeric array with the arrays that have one value per image."""
    numeric = [name for name, array in arrays.items() if array.dtype.kind in "iuf"]
    candidates = [name for name in numeric if 2 <= arrays[name].ndim <= 4 and arrays[name].size]
    for name in sorted(candidates, key=lambda name: (-arrays[name].size, -arrays[name].ndim)):
        images = arrays[name]
        for axis in (0, -1):
            count = images.shape[axis]
            if images.size == count or _convert_to_column(images, count):
                continue
            columns = {
                other: column
                for other, array in arrays.items()
                if other != name and count > 1 and (column := _convert_to_column(array, count))
            }
            if columns:
                check_image_count(count)
                for other in filter(_is_label_name, columns):
                    columns[other] = _apply_class_names(columns[other], all_arrays, count)
                return _Part(name, np.moveaxis(images, axis, 0), columns)
    return None


def _open_as_png(pixels: Array) -> IO[bytes]:
    return io.BytesIO(encode_png(np.ascontiguousarray(pixels)))


def _create_entries(path: Path, part: _Part) -> list[Entry]:
    """Return an entry for each image or feature vector, still without its columns."""
    if not np.isfinite(part.images).all():
        raise WorkbenchError("holds NaN or infinite values")
    is_matrix = part.images.ndim == 2 and _VECTOR_NAME.search(part.name)
    sources = [f"{part.name}[{index}]" for index in range(len(part.images))]
    if is_matrix or (images := arrange_images(part.images)) is None:
        sources = next(filter(is_path_column, part.columns.values()), sources)
        pairs = zip(sources, np.array(part.images, float, order="C"), strict=True)
        return [Entry(f"{path}:{own}", own, io.BytesIO, original=vector) for own, vector in pairs]
    pixels = scale_pixels(images)
    is_kept = max(images.shape[1:3]) <= MAX_IMAGE_SIDE
    originals = get_originals(images, pixels) if is_kept else [None] * len(images)
    return [
        Entry(f"{path}:{source}", source, partial(_open_as_png, own), original=original)
        for source, own, original in zip(sources, pixels, originals, strict=True)
    ]


def list_arrays(path: Path, arrays: Arrays) -> Listing:
    """List the images or feature vectors among `arrays`, with the other arrays as columns."""
    by_partition: dict[str, Arrays] = {partition: {} for partition in ("", *PARTITIONS)}
    for name, array in arrays.items():
        affix = _PARTITION_AFFIX.search(name)
        by_partition[PARTITION_WORDS[affix[0].lower()] if affix else ""][name] = array
    parts = {
        partition: part
        for partition, own in by_partition.items()
        if (part := _find_part(own, arrays))
    }
    if len(parts) > 2:
        parts.pop("", None)  # The whole set, beside its partitions.
    if not parts:
        found = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:8])
        raise WorkbenchError(f"{path} holds {found or 'no arrays'}; {_EXPECTED}.")
    listing = Listing(path.stem, "arrays")
    for partition, part in parts.items():
        try:
            entries = _create_entries(path, part)
        except WorkbenchError as error:
            raise WorkbenchError(f"{path}: the array {part.name!r} {error}.") from None
        columns = {
            (_PARTITION_AFFIX.sub("", name).strip("_.") or "label") if partition else name: column
            for name, column in part.columns.items()
        }
        if partition:
            columns["partition"] = [partition] * len(entries)
        elif len(parts) > 1:
            columns["partition"] = ["train"] * len(entries)
        else:
            columns |= _read_index_partitions(arrays, len(entries))
        for index, entry in enumerate(entries):
            values = {name: column[index] for name, column in columns.items() if column[index]}
            listing.entries.append(replace(entry, columns=values))
    check_image_count(len(listing.entries))
    if not listing.has_images:
        if len(shapes := {part.images.shape[1:] for part in parts.values()}) > 1:
            raise WorkbenchError(f"{path} holds vectors of different shapes: {sorted(shapes)}.")
        if is_path_column([entry.source for entry in listing.entries]):
            listing.kind = "list"  # The vectors' file names may hold the identity.
    return listing


def _read_index_partitions(arrays: Arrays, count: int) -> dict[str, list[str]]:
    """Return a `partition` column from index arrays such as `trainIdx` and `testIdx`."""
    indices = {
        PARTITION_WORDS[affix[0].lower()]: array.ravel()
        for name, array in arrays.items()
        if (affix := _PARTITION_AFFIX.search(name)) and array.dtype.kind in "iuf"
    }
    if len(indices) < 2:
        return {}
    joined = np.sort(np.concatenate(list(indices.values())))
    offset = next((n for n in (0, 1) if np.array_equal(joined, np.arange(count) + n)), None)
    if offset is None:
        return {}
    column = np.empty(count, object)
    for partition, rows in indices.items():
        column[rows.astype(int) - offset] = partition
    return {"partition": column.tolist()}
