"""MATLAB and NumPy files that hold an array of images and an array of labels."""

import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from workbench.datasets.images import encode_png
from workbench.datasets.importers.array_images import MIN_IMAGE_SIZE, arrange_images
from workbench.datasets.label_inference.vocabulary import (
    PARTITION_WORDS,
    PERSON_WORDS,
    split_words,
)
from workbench.datasets.listing import PARTITIONS, Entry, Listing, check_image_count
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

MAX_ARRAY_BYTES = 2 * 2**30
MAX_ARRAY_COUNT = 1000

_EXPECTED = (
    "it needs an array of images and an array with one label per image, such as fea and gnd, "
    "or images and labels"
)
_ITEM_SIZES = {"uint8": 1, "int8": 1, "logical": 1, "uint16": 2, "int16": 2, "single": 4}
_PARTITION_AFFIX = re.compile(r"(?i)training|testing|validation|train|test|valid|(?<![a-z])val")

type Arrays = dict[str, Array]


def _check_size(path: Path, byte_counts: Iterable[int]) -> None:
    sizes = list(byte_counts)
    if sum(sizes) > MAX_ARRAY_BYTES or len(sizes) > MAX_ARRAY_COUNT:
        raise WorkbenchError(
            f"{path} is past the limit of {MAX_ARRAY_COUNT:,} arrays or "
            f"{MAX_ARRAY_BYTES >> 30} GB unpacked."
        )


def _read_npy_header(stream: IO[bytes]) -> tuple[int, bool]:
    """Return an array's size in bytes, and whether it is pickled."""
    npy = np.lib.format
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return abs(math.prod(shape)) * max(dtype.itemsize, 1), dtype.hasobject


def read_npz(path: Path) -> Listing:
    """List the images of an `.npz` file. Pickled arrays are never loaded."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            _check_size(path, (member.file_size for member in members))
            headers = {}
            for member in members:
                with archive.open(member) as stream:
                    headers[member] = _read_npy_header(stream)
            _check_size(path, (size for size, _ in headers.values()))
            arrays, pickled = {}, []
            for member, (_, is_pickled) in headers.items():
                name = member.filename.removesuffix(".npy")
                if is_pickled:
                    pickled.append(name)
                    continue
                with archive.open(member) as stream:
                    arrays[name] = np.lib.format.read_array(stream, allow_pickle=False)
    except WorkbenchError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy raise many types for damaged data.
        raise WorkbenchError(f"{path} is not a readable .npz file ({error}).") from error
    if unread := [name for name in pickled if _is_label_name(name) or len(arrays) < 2]:
        raise WorkbenchError(
            f"{path} holds {unread[0]!r} as pickled objects, which can run code and are not "
            "loaded; save images as one numeric array, and names with .astype(str)."
        )
    return _list_arrays(path, arrays)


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
    from scipy.io import loadmat, whosmat

    from workbench.datasets.importers.mat_structure import check_mat_structure

    try:
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            check_mat_structure(stream, MAX_ARRAY_BYTES)
            variables = whosmat(stream)
            sizes = (math.prod(shape) * _ITEM_SIZES.get(kind, 8) for _, shape, kind in variables)
            _check_size(path, sizes)
            names = [name for name, _, kind in variables if kind != "sparse"]
            arrays = _flatten_variables(loadmat(stream, variable_names=names, spmatrix=False))
    except WorkbenchError as error:
        raise WorkbenchError(str(error) if str(path) in str(error) else f"{path} {error}") from None
    except Exception as error:  # SciPy and zlib raise many types for damaged data.
        raise WorkbenchError(f"{path} is not a readable MATLAB file ({error}).") from error
    return _list_arrays(path, arrays)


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
            if images.size // count < MIN_IMAGE_SIZE or _convert_to_column(images, count):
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


def _get_stated_shape(arrays: Arrays) -> tuple[int, int] | None:
    """Return the (height, width) that scalars such as `h` and `w` state."""
    scalars = {
        name.lower().rpartition(".")[2]: int(array.item())
        for name, array in arrays.items()
        if array.size == 1 and array.dtype.kind in "iuf" and 0 < array.item() < 2**16
    }
    for height, width in (("h", "w"), ("height", "width"), ("faceh", "facew"), ("rows", "cols")):
        if height in scalars and width in scalars:
            return scalars[height], scalars[width]
    return None


def _open_as_png(pixels: Array) -> IO[bytes]:
    return io.BytesIO(encode_png(np.ascontiguousarray(pixels)))


def _list_arrays(path: Path, arrays: Arrays) -> Listing:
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
            images = arrange_images(part.images, _get_stated_shape(arrays))
        except WorkbenchError as error:
            raise WorkbenchError(f"{path}: the array {part.name!r} {error}.") from None
        columns = {
            (_PARTITION_AFFIX.sub("", name).strip("_.") or "label") if partition else name: column
            for name, column in part.columns.items()
        }
        if partition:
            columns["partition"] = [partition] * len(images)
        elif len(parts) > 1:
            columns["partition"] = ["train"] * len(images)
        else:
            columns |= _read_index_partitions(arrays, len(images))
        for index, pixels in enumerate(images):
            source = f"{part.name}[{index}]"
            values = {name: column[index] for name, column in columns.items() if column[index]}
            opener = partial(_open_as_png, pixels)
            listing.entries.append(Entry(f"{path}:{source}", source, opener, values))
    check_image_count(len(listing.entries))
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
