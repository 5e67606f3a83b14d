"""Validating a MATLAB version 5 file before SciPy reads it.

SciPy's compiled reader trusts element types and sizes: a damaged tag can crash the process, and
a cell or structure can unpack to any size.
"""

import math
import struct
import zlib
from typing import IO

from workbench.utils import progress
from workbench.utils.errors import WorkbenchError

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _CHAR = 1, 2, 4
_COMPLEX_FLAG = 0x800
_MAX_DEPTH = 8

type Element = tuple[int, memoryview]


def _split_elements(content: memoryview, order: str, is_padded: bool = True) -> list[Element]:
    elements, offset = [], 0
    while offset < len(content):
        kind, size = struct.unpack_from(f"{order}II", content, offset)
        if kind >> 16:  # A small element holds its size and its data in the tag.
            kind, size, start, end = kind & 0xFFFF, kind >> 16, offset + 4, offset + 8
        else:
            start = offset + 8
            end = start + size + (-size % 8 if is_padded else 0)
        if start + size > min(end, len(content)):
            raise ValueError("an element is truncated")
        elements.append((kind, content[start : start + size]))
        offset = end
    return elements


def _check_matrix(content: memoryview, order: str, max_bytes: int, depth: int = 0) -> None:
    if not content:
        return
    if depth > _MAX_DEPTH:
        raise ValueError("cells are nested too deeply")
    elements = _split_elements(content, order)
    for kind, data in elements:
        if kind == _MATRIX:
            _check_matrix(data, order, max_bytes, depth + 1)
        elif kind not in _DATA_TYPES:
            raise ValueError(f"unknown element type {kind}")
    (flags, _) = struct.unpack(f"{order}II", elements[0][1])
    array_class = flags & 0xFF
    if array_class > 15 or array_class in (3, 5):  # Objects and sparse matrices are not used.
        if depth and array_class <= 5:
            raise ValueError("a cell holds an object or a sparse matrix")
        return
    shape = struct.unpack(f"{order}{len(elements[1][1]) // 4}i", elements[1][1])
    size = math.prod(shape)
    if len(shape) < 2 or min(shape) < 0:
        raise ValueError(f"invalid shape {shape}")
    if size > max_bytes:
        raise WorkbenchError(f"is past the limit of {max_bytes >> 30} GB unpacked.")
    kinds = [kind == _MATRIX for kind, _ in elements[3:]]
    if array_class == _CELL:
        is_valid = len(kinds) == size and all(kinds)
    elif array_class == _STRUCT:
        (name_length,) = struct.unpack(f"{order}i", elements[3][1])
        field_count = len(elements[4][1]) // name_length
        is_valid = size <= len(content) and len(kinds) == 2 + size * field_count and all(kinds[2:])
    else:
        part_count = 2 if flags & _COMPLEX_FLAG and array_class != _CHAR else 1
        is_valid = array_class > 0 and kinds == [False] * part_count
        is_valid = is_valid and size <= len(elements[3][1])
    if not is_valid:
        raise ValueError("an array does not match its header")


def check_mat_structure(stream: IO[bytes], max_bytes: int) -> None:
    """Raise unless `stream` is well formed and unpacks to at most `max_bytes`.

    The message of a `WorkbenchError` is worded to follow the file's name.
    """
    too_large = WorkbenchError(f"is past the limit of {max_bytes >> 30} GB unpacked.")
    if stream.seek(0, 2) > max_bytes:
        raise too_large
    stream.seek(0)
    content = memoryview(stream.read())
    stream.seek(0)
    if 0 in content[:4]:  # Version 4, which SciPy reads in Python.
        return
    order = "<" if content[126:_HEADER_BYTES] == b"IM" else ">"
    elements = _split_elements(content[_HEADER_BYTES:], order, is_padded=False)
    sizes = [
        struct.unpack(f"{order}II", zlib.decompressobj().decompress(data[:4096], 8))[1]
        if kind == _COMPRESSED
        else len(data)
        for kind, data in elements
    ]
    if sum(sizes) > max_bytes:
        raise too_large
    for (kind, data), size in zip(elements, sizes, strict=True):
        progress.check_cancelled()
        if kind == _COMPRESSED:
            unpacked = memoryview(zlib.decompressobj().decompress(data, size + 8))
            kind, data = _split_elements(unpacked, order, is_padded=False)[0]
        if kind != _MATRIX:
            raise ValueError(f"unknown element type {kind}")
        _check_matrix(data, order, max_bytes)
