"""Estimating the memory of a job from counts, before any image is read."""

lazy import psutil

from workbench.detection.face import CROP_SIZE
from workbench.features.cache import DEFAULT_MAX_BYTES
from workbench.features.registry import FEATURE_SETS
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import AUTO_FEATURES, Recipe
from workbench.recognition.training.feature_matrix import MAX_TABLE_FRACTION
from workbench.utils.errors import WorkbenchError

MAX_BYTES = 8 * 2**30
# Kernel models of these sizes keep their Cholesky factor. Smaller ones refit at once, and the
# factor of a larger one would take more room than its faces.
FACTOR_ROW_RANGE = range(1000, 8001)

_PROCESS_BYTES = 400 * 2**20  # The interpreter, the libraries and the networks.
_FACE_BYTES = 3 * CROP_SIZE[0] * CROP_SIZE[1] + 2000
_MAX_EMBEDDING_SIZE = 512


def get_memory_limit() -> int:
    """Return the number of bytes that a job may take."""
    return min(MAX_BYTES, int(0.75 * psutil.virtual_memory().total))


def _get_feature_size(recipe: Recipe) -> tuple[int, int]:
    """Return the length and the bytes of one feature vector, without loading a network."""
    feature_set = FEATURE_SETS["fused" if recipe.features == AUTO_FEATURES else recipe.features]
    length = _MAX_EMBEDDING_SIZE if feature_set.uses_embedding else 0
    item_size = 4
    if feature_set.factory:
        extractor = feature_set.factory(recipe.preprocess, recipe.image_dimensions)
        length += extractor.size
        item_size = 8 if extractor.image_shape or feature_set.is_plugin else 4
    return length, length * item_size


def _estimate_bytes(
    image_count: int, person_count: int, recipe: Recipe, training_count: int
) -> tuple[int, int]:
    """Return the bytes that all fits on one dataset share, and those that each fit adds."""
    spec, (length, vector_bytes) = METHODS[recipe.method], _get_feature_size(recipe)
    test_count, class_count = image_count - training_count, min(person_count, training_count)
    item_size = vector_bytes // length
    # A table has direct and mirrored measures, and there is one per metric.
    table_bytes = 2 * item_size * image_count**2
    if table_bytes > MAX_TABLE_FRACTION * DEFAULT_MAX_BYTES:
        table_bytes = 0
    cached = min(DEFAULT_MAX_BYTES, 2 * image_count * vector_bytes + 3 * table_bytes)
    shared = _PROCESS_BYTES + image_count * (_FACE_BYTES + 2 * vector_bytes) + cached
    scoring = 32 * test_count * class_count
    if spec.uses_sample_kernel:
        model = class_count * (item_size * training_count + 16 * class_count)
        if training_count in FACTOR_ROW_RANGE:
            model += item_size * training_count**2 // 2
        solving = (8 + item_size) * training_count**2 + (
            8 - item_size
        ) * training_count * class_count
        eigenproblem = 32 * class_count**2
        scoring += (8 + item_size) * test_count * training_count
        peak = max(solving, eigenproblem, scoring)
    else:
        sample_count = training_count * (1 + recipe.mirror)
        requested = recipe.parameters["n_components"] if spec.has_feature_space else None
        component_count = min(requested or 80, sample_count, length)
        model = 8 * component_count * (length + sample_count)
        fitting = 24 * sample_count * length + 32 * min(sample_count, length) ** 2
        if spec.uses_source_kernel:
            fitting += 40 * (16 * component_count) ** 2 + 800 * component_count * length
        if not spec.has_feature_space:
            model = 8 * (sample_count * length + class_count * (class_count + training_count))
        if "ridge" in spec.parameters and not spec.is_plugin:  # A Gram matrix, factor and solution.
            fitting += 16 * sample_count**2
            model += 8 * sample_count * length
        peak = max(fitting, scoring + 24 * test_count * sample_count)
    # During an edit, the previous model stays in memory until the new one is complete.
    return shared + model, model + peak


def estimate_memory(
    image_count: int, person_count: int, recipe: Recipe, training_count: int | None = None
) -> int:
    """Return the peak bytes of training, or of retraining after an edit.

    With `training_count`, the other images are scored. Automatic features count as fused.
    """
    return sum(_estimate_bytes(image_count, person_count, recipe, training_count or image_count))


def check_memory(
    image_count: int, person_count: int, recipe: Recipe, training_count: int | None = None
) -> int:
    """Return how many such fits may run at once. Raises `WorkbenchError` if not even one."""
    shared, each = _estimate_bytes(image_count, person_count, recipe, training_count or image_count)
    limit = get_memory_limit()
    if shared + each > limit:
        raise WorkbenchError(
            f"Training {recipe.title} on {training_count or image_count:,} images of "
            f"{person_count:,} people needs about {(shared + each) / 2**30:.1f} GiB of memory, "
            f"and the limit is {limit / 2**30:.1f} GiB; use fewer images, people or components."
        )
    return (limit - shared) // max(each, 1)
