"""The built-in extractors, preprocessing and plug-ins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from threadpoolctl import threadpool_limits

from workbench import FeatureCache, WorkbenchError, register_extractor
from workbench.detection.face import Face
from workbench.features import lbp
from workbench.features.preprocessing import PREPROCESSORS, apply_tan_triggs, parse_image_size
from workbench.features.registry import FEATURE_SETS, get_extractors

BUILT_IN = ["pixels", "wavelet", "gabor", "lbp"]


def extract_portraits(features, *portraits, **settings):
    (extractor,) = get_extractors(features, **settings)
    return extractor.extract([Face.from_portrait(portrait) for portrait in portraits])


@pytest.fixture
def portrait(sample):
    return sample.faces[0].portrait


@pytest.mark.parametrize("name", BUILT_IN)
def test_mirroring_a_face_permutes_its_features(portrait, name):
    original, mirrored = extract_portraits(name, portrait, portrait[:, ::-1])
    assert_allclose(original[get_extractors(name)[0].mirror_order], mirrored, atol=2e-4)


@pytest.mark.parametrize("image_size", [None, "8x8", (32, 32), "255x131"])
@pytest.mark.parametrize("preprocess", PREPROCESSORS)
@pytest.mark.parametrize("name", BUILT_IN)
def test_extractor_keeps_its_declarations(portrait, name, preprocess, image_size):
    (extractor,) = get_extractors(name, preprocess, image_size)
    values = extractor.extract([Face.from_portrait(portrait), Face.from_portrait(0 * portrait)])
    assert values.shape == (2, extractor.size)
    assert np.isfinite(values).all()
    assert extractor.extract([]).shape == (0, extractor.size)
    if extractor.image_shape:
        assert np.prod(extractor.image_shape) == extractor.size


def test_cache_key_holds_every_setting_and_the_version(monkeypatch):
    extractors = [
        get_extractors(name, preprocess, size)[0]
        for name in BUILT_IN
        for preprocess in PREPROCESSORS
        for size in (None, "32x32", "32x40")
    ]
    keys = {extractor.cache_key for extractor in extractors}
    assert len(keys) == len(extractors)
    monkeypatch.setattr(type(extractors[0]), "version", 2)
    assert extractors[0].cache_key not in keys


def test_wavelet_band_is_two_levels_of_haar_averages(portrait):
    band = portrait[..., 0] / 255
    for _ in range(2):
        band = (band[::2, ::2] + band[1::2, ::2] + band[::2, 1::2] + band[1::2, 1::2]) / 4
    assert_allclose(extract_portraits("wavelet", portrait)[0], band.ravel(), atol=1e-6)


def test_full_size_pixels_are_the_portrait(portrait):
    values = extract_portraits("pixels", portrait, image_size="92x112")
    assert_array_equal(values.reshape(112, 92), portrait[..., 0] / 255)


def test_gabor_values_are_those_of_stored_models(portrait):
    """Model files hold these values, so a change needs a new extractor version."""
    expected = [0.0198357, 0.0234024, 0.0256344, 0.0090948, 0.0098388, 0.0193118]
    assert_allclose(extract_portraits("gabor", portrait)[0, ::600], expected, atol=1e-5)


def test_gabor_values_do_not_depend_on_the_thread_count(sample):
    def extract(thread_count):
        with threadpool_limits(thread_count):
            return get_extractors("gabor")[0].extract(sample.faces[:20])

    assert_array_equal(extract(1), extract(4))


@pytest.mark.parametrize(("name", "preprocess"), [("gabor", "none"), ("pixels", "tan-triggs")])
def test_side_lighting_matters_less_than_identity(sample, portrait, name, preprocess):
    shaded = (portrait * np.linspace(0.25, 1, 92)[:, None]).astype(np.uint8)
    portraits = portrait, shaded, sample.faces[10].portrait
    original, lit, other = extract_portraits(name, *portraits, preprocess=preprocess)
    assert np.linalg.norm(original - lit) < 0.6 * np.linalg.norm(original - other)


def test_histogram_equalization_removes_a_monotonic_change(portrait):
    dim = portrait // 2
    first, second = extract_portraits("pixels", dim, dim + 90, preprocess="histeq")
    assert_array_equal(first, second)


def test_clahe_raises_local_contrast(portrait):
    plain, equalized = (
        extract_portraits("pixels", portrait // 8, preprocess=name) for name in ("none", "clahe")
    )
    assert equalized.std() > 2 * plain.std()


def test_tan_triggs_matches_its_definition(portrait):
    image = portrait[..., 0].astype(float) ** 0.2
    image = gaussian_filter(image, 1, mode="mirror") - gaussian_filter(image, 2, mode="mirror")
    image /= (np.abs(image) ** 0.1).mean() ** 10
    image /= (np.minimum(np.abs(image), 10) ** 0.1).mean() ** 10
    result = (apply_tan_triggs(portrait[..., 0]) / 127.5 - 1) * 10
    assert_allclose(result, 10 * np.tanh(image / 10), atol=0.05)


def test_lbp_matches_a_pixel_by_pixel_count():
    image = np.random.default_rng(0).integers(0, 256, (14, 14), np.uint8)
    offsets = [(-2, 0), (-2, 2), (0, 2), (2, 2), (2, 0), (2, -2), (0, -2), (-2, -2)]
    patterns = [f"{code:08b}" for code in range(256)]
    uniform = [p for p in patterns if sum(p[i] != p[i - 1] for i in range(8)) <= 2]
    counts = np.zeros((7, 7, 59))
    for y, x in np.ndindex(14, 14):
        neighbors = [image[np.clip(y + i, 0, 13), np.clip(x + j, 0, 13)] for i, j in offsets]
        pattern = "".join(str(int(value >= image[y, x])) for value in reversed(neighbors))
        counts[y // 2, x // 2, uniform.index(pattern) if pattern in uniform else 58] += 1
    assert_allclose(lbp.compute_lbp_features(image), np.sqrt(counts / 196).ravel(), atol=1e-6)


@pytest.mark.parametrize("value", ["", "46", "7x56", "46x641", "-8x8", "4.5x9", (46,), 46, "²²x46"])
def test_invalid_image_size_names_the_setting(value):
    with pytest.raises(WorkbenchError, match="image_size must be WIDTHxHEIGHT"):
        parse_image_size(value)


@pytest.fixture
def register():
    def register_plugin(extractor, **settings):
        register_extractor("plugin", extractor)
        return get_extractors("plugin", **settings)[0]

    yield register_plugin
    FEATURE_SETS.pop("plugin", None)


class RowMeans:
    """The mean of each row."""

    title, version = "Row means", 3

    def extract(self, faces):
        return [face.portrait.mean(axis=(1, 2)) for face in faces]


@pytest.mark.parametrize("plugin", [lambda image: image.mean(axis=(1, 2)), RowMeans(), RowMeans])
def test_plugin_can_be_a_function_an_object_or_a_class(register, sample, plugin):
    faces = sample.faces[:3]
    assert register(plugin).size == 112
    assert_array_equal(register(plugin).extract(faces), RowMeans().extract(faces))
    assert not np.allclose(
        register(plugin, preprocess="histeq").extract(faces), RowMeans().extract(faces)
    )


def test_plugin_that_is_registered_again_misses_the_cache(register, sample):
    cache, faces = FeatureCache(), sample.faces[:1]
    assert cache.get_features(register(lambda image: [1]), faces).item() == 1
    assert cache.get_features(register(lambda image: [2]), faces).item() == 2


def test_plugin_cannot_modify_the_dataset(register, portrait):
    face = Face.from_portrait(portrait)
    register(lambda image: np.multiply(image, 0, out=image)).extract([face])
    assert_array_equal(face.portrait, portrait)


@pytest.mark.parametrize(
    ("plugin", "reason"),
    [
        (lambda image: 1 / 0, "ZeroDivisionError"),
        (lambda image: [np.nan], "NaN or infinity for s1/1.pgm"),
        (lambda image: None, "NaN"),
        (lambda image: "text", "ValueError"),
        (lambda image: [], "returned shape"),
        (lambda image: np.unique(image), "values, then"),
    ],
)
def test_failing_plugin_is_named_with_the_reason(register, sample, plugin, reason):
    with pytest.raises(WorkbenchError, match=f"plug-in 'plugin' failed: .*{reason}"):
        register(plugin).extract(sample.faces[:1])


@pytest.mark.parametrize(
    ("name", "extractor", "message"),
    [
        ("gabor", len, "built-in"),
        ("auto", len, "built-in"),
        ("a b", len, "name must be"),
        ("plugin", 3, "extractor must be"),
    ],
)
def test_invalid_registration_is_refused(name, extractor, message):
    with pytest.raises(WorkbenchError, match=message):
        register_extractor(name, extractor)
