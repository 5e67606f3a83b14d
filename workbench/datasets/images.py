"""Decoding still images, by content, to upright 8-bit RGB."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
lazy from PIL import ExifTags, Image, ImageOps

from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.file_kinds import IMAGE_SUFFIXES

MAX_PIXELS = 120_000_000
MAX_FILE_BYTES = 256 * 2**20
_RAW_SUFFIXES = "3fr arw cr2 cr3 crw dng erf iiq mrw nef nrw orf pef raf raw rw2 rwl sr2 srw x3f"
# Most RAW files start like a TIFF, which would give only their thumbnail.
UNREAD_FORMATS = {
    ".jxl": "a JPEG XL image",
    ".psd": "a Photoshop image",
    ".dcm": "a DICOM image",
    ".tga": "a Targa image",
} | {f".{suffix}": "a camera RAW file" for suffix in _RAW_SUFFIXES.split()}
BURST_FILE = re.compile(r"(burst-[\w-]+)-\d+\.png$")  # The frames of one capture share group 1.

type Opener = Callable[[], IO[bytes]]
type ImageInput = str | PathLike[str] | bytes | bytearray | memoryview | Array | Image.Image

# Photo formats only: some of Pillow's other plug-ins accept almost anything, or run programs.
_COMMON_FORMATS = ("JPEG", "PNG", "PPM", "GIF", "BMP")
_OTHER_FORMATS = ("TIFF", "WEBP", "AVIF", "JPEG2000")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_JPEG_XL_SIGNATURES = (b"\xff\x0a", b"\0\0\0\x0cJXL ")
_HEADER_BYTES = 32
_XMP_SEARCH_BYTES = 2**18
_OVERSHOOT = 0.25  # Resampling and noise push float pixels this fraction past their nominal range.


def has_image_suffix(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return dot + suffix.lower() in IMAGE_SUFFIXES


def get_stem(file_name: str) -> str:
    """Remove an image suffix only: in `subject01.happy` the rest is part of the name."""
    return (has_image_suffix(file_name) and file_name.rpartition(".")[0]) or file_name


def describe_unread(suffix: str) -> str:
    """Return why a file with a suffix in `UNREAD_FORMATS` is left out."""
    return f"{UNREAD_FORMATS[suffix]} ({suffix}), which is not read; convert it to JPEG or PNG"


def create_opener(path: Path) -> Opener:
    return lambda: path.open("rb")


def _find_decoders(header: bytes) -> list[Callable[..., Image.Image]]:
    """Return the decoders that accept `header`.

    Calling them directly applies `MAX_PIXELS` in place of Pillow's process-wide limit.
    """
    decoders: list[Callable[..., Image.Image]] = []
    for load_plugins, formats in ((Image.preinit, _COMMON_FORMATS), (Image.init, _OTHER_FORMATS)):
        load_plugins()
        for factory, accept in (Image.OPEN[name] for name in formats if name in Image.OPEN):
            if accept and accept(header) is True:
                decoders.append(factory)
        if decoders:
            break
    if header[4:8] == b"ftyp" and header[8:12] in _HEIF_BRANDS:
        from pillow_heif import HeifImageFile

        decoders.append(HeifImageFile)
    return decoders


def is_image(opener: Opener) -> bool:
    """Return whether a file starts with the signature of a supported image format."""
    try:
        with opener() as stream:
            header = stream.read(_HEADER_BYTES)
    except Exception:  # Each archive format has its own exception types.
        return False
    return bool(_find_decoders(header))


def read_bytes(opener: Opener, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    """Return a file's content. The message of a `WorkbenchError` is worded to follow its name."""
    chunks: list[bytes] = []
    try:
        with opener() as stream:
            while len(chunks) * 2**20 <= max_bytes:
                if not (chunk := stream.read(2**20)):
                    return b"".join(chunks)
                chunks.append(chunk)
    except Exception as error:  # Each archive format has its own exception types.
        cause = getattr(error, "strerror", None) or error
        raise WorkbenchError(f"cannot be read ({cause})") from error
    raise WorkbenchError(f"larger than the limit of {max_bytes >> 20} MB")


def _open_image(stream: IO[bytes]) -> Image.Image:
    header = stream.read(_HEADER_BYTES)
    for decoder in _find_decoders(header):
        stream.seek(0)
        try:
            return decoder(stream, "")
        except SyntaxError:  # Pillow's signal for a header that the decoder rejects.
            continue
    if header.startswith(_JPEG_XL_SIGNATURES):
        raise WorkbenchError(describe_unread(".jxl"))
    raise WorkbenchError("not an image, or damaged")


@dataclass(frozen=True)
class ImageHeader:
    """An image's embedded XMP, its stored size, its EXIF orientation and a TIFF's page count."""

    xmp: bytes = b""
    size: tuple[int, int] = (0, 0)
    orientation: int = 1
    page_count: int = 1


def read_header(opener: Opener, may_have_sidecar: bool) -> ImageHeader:
    """Read the metadata of an image that may have XMP or pages. Damage is reported on decoding."""
    try:
        with opener() as stream:
            start = stream.read(_XMP_SEARCH_BYTES)
            # Parsing costs far more than this search, which suffices where metadata comes first.
            is_plain = start.startswith((b"\xff\xd8", b"P")) and b"/xap/" not in start
            if is_plain and not may_have_sidecar:
                return ImageHeader()
            stream.seek(0)
            image = _open_image(stream)
            # The base method, since that of PNG decodes the image.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            orientation = int(image.info.get("original_orientation") or orientation)
            size = image.size
            if image.format in ("HEIF", "TIFF") and orientation >= 5:  # These report it upright.
                size = size[1], size[0]
            page_count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
            return ImageHeader(image.info.get("xmp") or b"", size, orientation, page_count)
    except Exception:  # Archives and decoders raise many types for damaged data.
        return ImageHeader()


def decode_image(content: bytes, min_side: int | None = None) -> Array:
    """Return an RGB array. A JPEG may be reduced while each side keeps `min_side` pixels.

    The message of a `WorkbenchError` is worded to follow the file's name.
    """
    if not content:
        raise WorkbenchError("the file is empty")
    try:
        with _open_image(io.BytesIO(content)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if min_side:
                image.draft(None, (min_side, min_side))
            ImageOps.exif_transpose(image, in_place=True)
            return _convert_to_rgb(image)
    except WorkbenchError:
        raise
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise WorkbenchError(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except Exception as error:  # Decoders raise many types for damaged data.
        raise WorkbenchError(f"damaged or truncated ({error})") from error


def _convert_to_rgb(image: Image.Image) -> Array:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these.
        image = Image.fromarray(scale_to_uint8(np.asarray(image)))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "gray")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def scale_to_uint8(values: Array) -> Array:
    """Map the narrowest standard range that holds `values` to 0 to 255."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "iuf":
        raise WorkbenchError(f"pixels must be integers or floats; got dtype {values.dtype}")
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        raise WorkbenchError("pixels must be finite; got NaN or infinity")
    is_float = values.dtype.kind == "f"
    ranges = [(0, 1), (-1, 1), (0, 255)] if is_float else [(0, 255)]
    for black, white in (*ranges, (0, 1023), (0, 4095), (0, 65535)):
        tolerance = _OVERSHOOT * white if is_float and white <= 255 else 0
        if black - tolerance <= low and high <= white + tolerance:
            # Standardized pixels would otherwise pass as an almost black 8-bit image.
            if white == 255 and is_float and high < 16:
                break
            scaled = (values.astype(np.float32) - black) * (255 / (white - black))
            return np.rint(scaled.clip(0, 255)).astype(np.uint8)
    raise WorkbenchError(
        "pixels must lie in 0 to 1, -1 to 1, 0 to 255 or 0 to 65535; "
        f"got the range {low:.4g} to {high:.4g}"
    )


def _convert_array(values: Array) -> Array:
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if not values.size or values.ndim < 2 or values.shape[2:] not in ((), (3,), (4,)):
        raise WorkbenchError(
            f"the shape must be (height, width) or (height, width, 3 or 4); got {values.shape}"
        )
    if values.shape[0] * values.shape[1] > MAX_PIXELS:
        raise WorkbenchError(f"larger than the limit of {MAX_PIXELS // 10**6} megapixels")
    pixels = np.ascontiguousarray(scale_to_uint8(values))
    return pixels if pixels.shape[2:] == (3,) else _convert_to_rgb(Image.fromarray(pixels))


def read_image(image: Any, min_side: int | None = None) -> Array:
    """Return `image` as an upright RGB array.

    Parameters
    ----------
    image : path, bytes, binary file, PIL image or array
        An array is gray, RGB or RGBA; floats lie in 0 to 1, -1 to 1 or 0 to 255.
    min_side : int, optional
        Allows a JPEG to be decoded at a reduced size, of at least this many pixels a side.

    Returns
    -------
    ndarray of shape (height, width, 3) and dtype uint8

    Raises
    ------
    WorkbenchError
        If `image` has another type or cannot be decoded.
    """
    subject = "image"
    try:
        if isinstance(image, str | PathLike):
            subject = str(path := Path(image))
            if path.is_dir():
                raise WorkbenchError("is a directory; image must be one file")
            if path.suffix.lower() in UNREAD_FORMATS:
                raise WorkbenchError(describe_unread(path.suffix.lower()))
            return decode_image(read_bytes(create_opener(path)), min_side)
        if isinstance(image, bytes | bytearray | memoryview):
            return decode_image(bytes(image), min_side)
        if isinstance(image, io.BufferedIOBase | io.RawIOBase):
            return decode_image(image.read() or b"", min_side)
        if isinstance(image, Image.Image):
            return _convert_to_rgb(ImageOps.exif_transpose(image))
        if hasattr(image, "__array__"):
            return _convert_array(np.asarray(image))
    except (ValueError, OSError) as error:
        raise WorkbenchError(f"{subject}: {error}") from error
    raise WorkbenchError(
        f"image must be a path, bytes, a Pillow image or an array; got {type(image).__name__}."
    )


def encode_png(pixels: Array) -> bytes:
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "PNG")
    return stream.getvalue()
