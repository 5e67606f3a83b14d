import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from testkit.images import get_sample_image
from workbench import WorkbenchError
from workbench.datasets import images
from workbench.datasets.sample import load_sample_images

GRAY = load_sample_images()[0, 0]


def encode_image(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def compute_error(content):
    return np.abs(images.decode_image(content).mean(axis=2) - GRAY).mean()


@pytest.mark.parametrize(
    "kind", ["GIF", "WEBP", "PNG", "BMP", "TIFF", "PPM", "JPEG", "JPEG2000", "AVIF"]
)
def test_formats_are_decoded_by_content(kind):
    assert compute_error(encode_image(get_sample_image(0), kind)) < 4


def test_a_multi_frame_jpeg_gives_its_first_frame():
    assert (
        compute_error(
            encode_image(
                get_sample_image(0), "MPO", save_all=True, append_images=[get_sample_image(1)]
            )
        )
        < 4
    )


def test_heic_is_decoded(request):
    content = (request.path.parent / "gradient.heic").read_bytes()
    assert pillow_heif.is_supported(io.BytesIO(content))
    assert np.abs(images.decode_image(content).mean(axis=(0, 2)) - 4 * np.arange(64)).max() < 6


@pytest.mark.parametrize(
    ("image", "kind"),
    [
        (Image.fromarray(GRAY.astype(np.uint16) * 257), "PNG"),
        (Image.fromarray(GRAY.astype(np.uint16) * 257), "TIFF"),
        (Image.fromarray(GRAY.astype(np.float32) / 255), "TIFF"),
        (get_sample_image(0).convert("RGBA"), "PNG"),
        (get_sample_image(0).convert("LA"), "PNG"),
        (get_sample_image(0).convert("CMYK"), "JPEG"),
        (get_sample_image(0).convert("RGB").quantize(128), "PNG"),
    ],
    ids=lambda value: getattr(value, "mode", value),
)
def test_color_modes_are_neither_clipped_nor_inverted(image, kind):
    assert compute_error(encode_image(image, kind)) < 4


@pytest.mark.parametrize(("orientation", "angle"), [(6, 90), (8, 270), (3, 180)])
def test_a_sideways_phone_photo_is_upright(orientation, angle):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert (
        compute_error(
            encode_image(get_sample_image(0).rotate(angle, expand=True), "JPEG", exif=exif)
        )
        < 4
    )


def test_a_huge_image_is_refused_before_it_is_decoded():
    content = bytearray(encode_image(get_sample_image(0), "PNG"))
    content[16:24] = struct.pack(">II", 12_000, 12_000)  # Decoding would find it truncated.
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(WorkbenchError, match="limit of 120 megapixels"):
        images.decode_image(bytes(content))


def test_the_sample_is_the_published_database_but_for_a_few_pixels(shared):
    published = [
        [
            np.asarray(Image.open(io.BytesIO((shared / f"data/orl/s{p}/{n}.pgm").read_bytes())))
            for n in range(1, 11)
        ]
        for p in range(1, 41)
    ]
    differences = np.array(published, int) - load_sample_images()
    assert np.count_nonzero(differences) <= 342
    assert np.abs(differences).max() <= 3


@pytest.mark.parametrize(
    "image",
    [
        GRAY,
        GRAY[..., None],
        GRAY / 250,
        GRAY / 127.5 - 1,
        GRAY.astype(np.float32),
        GRAY.astype(np.int64),
        GRAY.astype(np.uint16) * 257,
        np.dstack([GRAY] * 3 + [np.full_like(GRAY, 255)]),
        encode_image(get_sample_image(0), "PNG"),
    ],
    ids=range(9),
)
def test_arrays_and_bytes_give_the_same_pixels(image):
    pixels = images.read_image(image)
    assert (pixels.shape, pixels.dtype) == ((112, 92, 3), np.uint8)
    assert np.abs(pixels[..., 0].astype(int) - GRAY).max() <= 5


def test_a_pillow_image_is_turned_by_its_exif_orientation():
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encode_image(get_sample_image(0).rotate(90, expand=True), "PNG", exif=exif)
    assert np.array_equal(images.read_image(Image.open(io.BytesIO(content)))[..., 0], GRAY)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (None, "image must be a path, .* got NoneType"),
        (".", "is a directory"),
        ("absent.png", "absent.png: cannot be read"),
        (b"text", "not an image"),
        ((GRAY - 128.0) / 40, "got the range -"),
        (GRAY * np.nan, "finite"),
        (np.zeros((3, 20, 20)), "shape must be"),
        (np.zeros((0, 0)), "shape must be"),
    ],
    ids=range(8),
)
def test_an_unusable_image_is_refused_with_the_cause(image, message):
    with pytest.raises(WorkbenchError, match=message):
        images.read_image(image)


def test_importing_leaves_pillows_pixel_limit_alone():
    script = (
        "from PIL import Image; limit = Image.MAX_IMAGE_PIXELS;"
        "import workbench.datasets.images; assert Image.MAX_IMAGE_PIXELS == limit"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
