"""Data as it was supplied: an array file's own pixels, and feature matrices without images."""

import re
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.detection.face import CROP_SIZE, PORTRAIT_SIZE, Face
from workbench.features.extractors import PixelExtractor, SuppliedExtractor, WaveletExtractor
from workbench.features.preprocessing import ImageSize
from workbench.features.registry import FEATURE_SETS
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError

_ARRAY_ELEMENT = re.compile(r".+\[\d+\]")  # The `source` of an image in an array file.


def create_vector_face(vector: Array) -> Face:
    """Return a face that holds `vector`, and whose crop draws its values as stripes."""
    samples = vector[np.linspace(0, len(vector) - 1, CROP_SIZE[0]).round().astype(int)]
    levels = np.interp(samples, (vector.min(), vector.max()), (40, 230)).astype(np.uint8)
    return Face(np.broadcast_to(levels[:, None], (*CROP_SIZE[::-1], 3))).with_original(vector)


def get_supplied_settings(
    dataset: Dataset, features: str, image_size: str | None
) -> dict[str, Any]:
    """Return the recipe settings that `dataset` decides; raise if `features` cannot apply."""
    if not dataset.has_images:
        if features not in ("auto", PixelExtractor.id, SuppliedExtractor.id):
            dataset.require_images(f"Extracting {features} features")
        return {"features": SuppliedExtractor.id, "preprocess": "none", "image_size": None}
    originals = (f.original for f in dataset.faces if _ARRAY_ELEMENT.fullmatch(f.source))
    if features == SuppliedExtractor.id and any(face.original is None for face in dataset.faces):
        raise WorkbenchError("features 'supplied' needs a feature matrix or an array file.")
    is_automatic = features == PixelExtractor.id and image_size is None
    if is_automatic and (original := next(originals, None)) is not None:
        return {"image_size": "{1}x{0}".format(*original.shape)}
    return {}


def _format_size(size: tuple[int, ...]) -> str:
    return "×".join(map(str, size))


def describe_pixels(dataset: Dataset, features: str, image_size: ImageSize | None) -> str:
    """Return every change between the files and the resolved `features`, except `preprocess`."""
    crop_size, feature_set = dataset.alignment.crop_size, FEATURE_SETS.get(features)
    if features == SuppliedExtractor.id:
        return "values as supplied"
    originals = [face.original for face in dataset.faces]
    intact_count = sum(own is not None and own.shape[::-1] == image_size for own in originals)
    if image_size and intact_count and features in (PixelExtractor.id, WaveletExtractor.id):
        other_count = len(dataset) - intact_count
        others = f", with {other_count:,} other images resampled to that" * bool(other_count)
        return f"grey pixels as supplied, {_format_size(image_size)}{others}"
    portrait = _format_size(PORTRAIT_SIZE)
    if crop_size is None:
        steps = [f"{dataset.alignment.describe()}, cut to {portrait}"]
    elif crop_size == PORTRAIT_SIZE:
        steps = [f"{portrait} crops"]
    else:
        steps = [f"{_format_size(crop_size)} crops, trimmed and resized to {portrait}"]
    if features == PixelExtractor.id:
        image_size = PixelExtractor(image_size=image_size).image_shape[::-1]
    if feature_set and feature_set.factory:
        steps += ["converted to grey"] * (not feature_set.is_plugin)
        if image_size and image_size != PORTRAIT_SIZE:
            steps.append(f"resized to {_format_size(image_size)}")
    if feature_set and feature_set.uses_embedding:
        steps.append("aligned for the network and brightened if dark")
    return ", ".join(steps)
