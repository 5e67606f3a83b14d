"""The values that `Recipe.features` can take, and their extractors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from workbench.features.base import FeatureExtractor, NormalizedExtractor
from workbench.features.embedding import get_embedding_extractor
from workbench.features.extractors import (
    GaborExtractor,
    LBPExtractor,
    PixelExtractor,
    SuppliedExtractor,
    WaveletExtractor,
)
from workbench.features.plugin import PluginExtractor, translate_plugin_errors
from workbench.features.preprocessing import ImageSize, parse_image_size
from workbench.utils.code_hash import compute_code_hash
from workbench.utils.errors import WorkbenchError

type ExtractorFactory = Callable[[str, ImageSize | None], FeatureExtractor]


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """An extractor from `factory(preprocess, image_size)`, the embedding, or both."""

    title: str
    help: str
    factory: ExtractorFactory | None
    uses_embedding: bool = False
    is_plugin: bool = False
    code_hash: str = ""

    @property
    def uses_preprocessing(self) -> bool:
        """Whether `preprocess` and `image_size` have an effect. They never alter the embedding."""
        return self.factory is not None and self is not FEATURE_SETS["supplied"]


FEATURE_SETS = {
    "gabor": FeatureSet(
        "Gabor", "Local edges at several scales; tolerates lighting.", GaborExtractor
    ),
    "pixels": FeatureSet("Pixels", "The grey image, by default 46×56.", PixelExtractor),
    "wavelet": FeatureSet("Wavelet", "The 23×28 low band of the KDCV paper.", WaveletExtractor),
    "lbp": FeatureSet("LBP", "Histograms of local binary patterns on a 7×7 grid.", LBPExtractor),
    "deep": FeatureSet(
        "Deep", "A pretrained network's embedding; best on everyday photos.", None, True
    ),
    "fused": FeatureSet("Fused", "Gabor features and the embedding.", GaborExtractor, True),
    "supplied": FeatureSet(
        "Supplied", "The values of a feature matrix or array file.", lambda *_: SuppliedExtractor()
    ),
}
_RESERVED_NAMES = frozenset({*FEATURE_SETS, "auto"})


def register_extractor(name: str, extractor: Any) -> None:
    """Make `Recipe(features=name)` available everywhere.

    Parameters
    ----------
    name : str
        Letters, digits, "_", "-" and ".". Registering a plug-in's name again replaces it.
    extractor : callable or object
        Either a function from one portrait, an RGB uint8 array of shape (112, 92, 3), to an array
        of fixed size, or an object (or a class with no required arguments) whose `extract(faces)`
        returns one row for each `Face`. Optional attributes are `title`, `version`, `image_shape`
        (height and width, if a row is a gray image in [0, 1]) and `mirror_order` (the permutation
        that gives the mirrored face's row).

    Raises
    ------
    WorkbenchError
        If `name` is invalid or built in, or `extractor` is of neither form.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise WorkbenchError(f"name must be 1 to 64 letters, digits, _, - or .; got {name!r}.")
    if name in _RESERVED_NAMES:
        raise WorkbenchError(f"name {name!r} belongs to built-in features; choose another.")
    if isinstance(extractor, type):
        with translate_plugin_errors(f"Cannot create the extractor {name!r}"):
            extractor = extractor()
    if not callable(getattr(extractor, "extract", extractor)):
        raise WorkbenchError(
            "extractor must be a function of a portrait or have an extract(faces) method; "
            f"got {type(extractor).__name__}."
        )
    adapter = PluginExtractor(name, extractor)
    FEATURE_SETS[name] = FeatureSet(
        str(getattr(extractor, "title", name)),
        (extractor.__doc__ or "").strip().partition("\n")[0] or "A plug-in extractor.",
        lambda preprocess, size: replace(adapter, preprocess=preprocess, image_size=size),
        is_plugin=True,
        code_hash=compute_code_hash(extractor),
    )


@lru_cache(maxsize=32)
def _create_extractor(
    factory: ExtractorFactory, preprocess: str, image_size: ImageSize | None
) -> FeatureExtractor:
    return factory(preprocess, image_size)


def get_extractors(
    features: str,
    preprocess: str = "none",
    image_size: str | Sequence[int] | None = None,
    normalize: bool = False,
) -> tuple[FeatureExtractor, ...]:
    """Return the extractors of a feature set; the embedding, if any, is last."""
    feature_set = FEATURE_SETS[features]
    size = None if image_size is None else parse_image_size(image_size)
    extractors: list[FeatureExtractor] = []
    if feature_set.factory:
        extractor = _create_extractor(feature_set.factory, preprocess, size)
        extractors.append(NormalizedExtractor(extractor) if normalize else extractor)
    if feature_set.uses_embedding:
        extractors.append(get_embedding_extractor())
    return tuple(extractors)
