"""Face crops that stay in the model file until they are needed."""

import os
import struct
import weakref
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from workbench.detection.face import CROP_SIZE, compute_pixel_digest
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

CROP_SHAPE = (CROP_SIZE[1], CROP_SIZE[0], 3)
CROP_BYTES = CROP_SIZE[0] * CROP_SIZE[1] * 3

_LOCAL_HEADER = struct.Struct("<26xHH")  # The lengths of the name and of the extra field.


class CropReader:
    """Reads crops from an uncompressed zip member, even after the file is replaced or deleted."""

    def __init__(self, stream: IO[bytes], member: zipfile.ZipInfo, path: Path) -> None:
        self.path = path
        stream.seek(member.header_offset)
        variable_size = sum(_LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size)))
        self._offset = member.header_offset + _LOCAL_HEADER.size + variable_size
        self._content: bytes | None = None
        if os.name == "nt":  # There, an open file cannot be replaced by a save.
            stream.seek(self._offset)
            self._content = stream.read(member.file_size)
        else:
            self._descriptor = os.dup(stream.fileno())
            weakref.finalize(self, os.close, self._descriptor)

    def read_bytes(self, index: int) -> bytes:
        start = index * CROP_BYTES
        if self._content is not None:
            return self._content[start : start + CROP_BYTES]
        return os.pread(self._descriptor, CROP_BYTES, self._offset + start)


@dataclass(frozen=True, eq=False)
class StoredCrop:
    """A `PixelSource` in a model file. It pickles as the array itself."""

    reader: CropReader
    index: int
    digest: str

    def read(self) -> Array:
        pixels = np.frombuffer(self.reader.read_bytes(self.index), np.uint8)
        if compute_pixel_digest(pixels) != self.digest or pixels.size != CROP_BYTES:
            raise WorkbenchError(
                f"{self.reader.path} is damaged, or was overwritten while open: face "
                f"{self.index + 1} does not match its checksum."
            )
        return pixels.reshape(CROP_SHAPE)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.read(),)
