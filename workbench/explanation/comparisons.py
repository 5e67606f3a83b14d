"""The steps that compare methods: cases in which one of them fails, and their feature spaces."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from workbench.explanation.examples import LessonInput, select_examples
from workbench.explanation.steps import StepResult
from workbench.feature_space.projection import ProjectionSettings, project_trial
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.fit import fit_model
from workbench.recognition.trial import score_model
from workbench.reporting.report import Chart, Montage, Panels, Series
from workbench.reporting.styles import NEUTRAL_STYLE, PERSON_COLORS, Style, get_method_styles
from workbench.utils.arrays import Array, compute_class_means, compute_distances
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import format_count

_MAX_PERSON_COUNT = 40
_IMAGE_WIDTHS = 2, 3, 4, 6, 8, 10, 11, 12, 13, 15, 18, 23, 32, 46
_RING_COUNT, _RING_SIZE, _GRID_SIZE = 3, 40, 320
_SEED_COUNT, _OBSERVATION_COUNT = 20, 1000
_MAX_SEPARATED_DISTANCE = 0.1


def explain_null_space(inputs: LessonInput) -> StepResult:
    """Measure the held-out accuracy of the discriminant methods as the images shrink."""
    examples = select_examples(inputs.dataset, _MAX_PERSON_COUNT)
    if not len(examples.test):
        raise WorkbenchError("This step holds out images; it needs 3 distinct ones of a person.")
    recipes = {m: create_paper_recipe(Recipe(), m) for m in ("dcv", "kpca-lda", "kdcv")}
    labels, expected = examples.training_labels, examples.dataset.labels[examples.test]
    rank, rows = len(labels) - len(examples.people), []
    sizes = [(w, round(w * 56 / 46)) for w in _IMAGE_WIDTHS if w * w >= rank / 10]
    for size in sizes:
        pixels = examples.extract_pixels(size)
        train, test = pixels[examples.train], pixels[examples.test]
        predictions = [compute_distances(test, compute_class_means(train, labels)).argmin(axis=1)]
        for recipe in recipes.values():
            estimator: Any = recipe.create_estimator().fit(train, labels)
            predictions.append(estimator.predict(test))
        rows.append(100 * (np.array(predictions) == expected).mean(axis=1))
    titles = ["Nearest mean", *(recipe.title for recipe in recipes.values())]
    styles, counts = [NEUTRAL_STYLE, *get_method_styles(list(recipes))], np.prod(sizes, axis=1)
    curves = zip(titles, np.transpose(rows), styles, strict=True)
    series = [Series(title, counts, accuracies, style) for title, accuracies, style in curves]
    axis_labels, marker = ("Pixels per image", "Accuracy (%)"), (f"M − C = {rank}", rank)
    chart = Chart("Accuracy as the images shrink", *axis_labels, series, "log", marker=marker)
    index = np.abs(counts - rank).argmin()
    results = ", ".join(f"{each.label} {each.y[index]:.0f}%" for each in series)
    observation = f"At {counts[index]} pixels: {results}. Below M − C, DCV is only least squares."
    caption = examples.create_caption("Pixels, with the paper's settings: the kernel is (xᵀy + 1)²")
    return StepResult([chart], observation, caption)


def explain_decision_regions(inputs: LessonInput) -> StepResult:
    """Fit DCV and KDCV to concentric rings, and plot what each predicts over the plane."""
    generator, labels = np.random.default_rng(0), np.arange(_RING_COUNT).repeat(_RING_SIZE)
    angles = generator.uniform(0, 2 * np.pi, (2, len(labels)))
    radii = generator.normal(labels + 0.5, 0.13, angles.shape)
    train, test = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=2)
    ticks = np.linspace(-_RING_COUNT, _RING_COUNT, _GRID_SIZE)
    grid, images, titles = np.dstack(np.meshgrid(ticks, ticks)).reshape(-1, 2), [], []
    colors = np.array([list(bytes.fromhex(color[1:])) for color in PERSON_COLORS], np.uint8)
    for recipe in map(inputs.get_recipe, ("dcv", "kdcv")):
        estimator: Any = recipe.create_estimator().fit(train, labels)
        image = 165 + colors[estimator.predict(grid)].reshape(_GRID_SIZE, _GRID_SIZE, 3) // 3
        for center, label in zip(np.searchsorted(ticks, test).tolist(), labels, strict=True):
            cv2.circle(image, center, 5, colors[label].tolist(), cv2.FILLED, cv2.LINE_AA)
        images.append(image)
        titles.append(f"{recipe.title}: {(estimator.predict(test) == labels).mean():.0%} correct")
    return StepResult(
        [Montage("Decision regions", images, titles, len(images))],
        "The dots are held-out points, and the background has the colour of the predicted class.",
        f"Planted data: {_RING_COUNT} rings of {_RING_SIZE} training points. DCV and KDCV have the "
        "parameters of the recipe list.",
    )


def compute_amari_distance(product: Array) -> float:
    """Return 0 if `product` is a scaled permutation, and 1 if all its entries have one size."""
    sizes, count = np.abs(product), len(product)
    total = sum((sizes.sum(axis) / sizes.max(axis) - 1).sum() for axis in (0, 1))
    return float(total / (2 * count * (count - 1)))


def explain_separation(methods: tuple[str, ...], beta: float, inputs: LessonInput) -> StepResult:
    """Mix two Beta(1, `beta`) sources at random, and measure how well `methods` recover them."""
    distances: dict[str, list[float]] = {}
    for seed in range(_SEED_COUNT):
        generator, estimates = np.random.default_rng(seed), {}
        sources = generator.beta(1, beta, (2, _OBSERVATION_COUNT))
        sources = (sources - sources.mean(axis=1)[:, None]) / sources.std(axis=1)[:, None]
        mixtures = generator.normal(size=(2, 2)) @ sources
        for method in methods:
            recipe = inputs.get_recipe(method).changed(seed=seed, n_components=2)
            estimator: Any = recipe.create_estimator()
            estimator.fit(mixtures, [0, 1], lambda _: None)  # A callback silences its warnings.
            estimates["Whitened"] = estimator.principal_axes_
            estimates[recipe.title] = estimator.components_
        for title, estimate in estimates.items():
            distances.setdefault(title, []).append(compute_amari_distance(estimate @ sources.T))
    scale, styles = np.sqrt(_OBSERVATION_COUNT), [NEUTRAL_STYLE, *get_method_styles(methods)]
    charts = [
        Chart("Sources", "", "", [Series("", sources[0], sources[1], NEUTRAL_STYLE, "points")])
    ]
    series, counts = [], []
    for (title, values), style in zip(distances.items(), styles, strict=True):
        (x, y), name = scale * estimates[title], f"{title}: {values[-1]:.2f}"
        charts.append(Chart(name, "", "", [Series("", x, y, Style(style.color), "points")]))
        series.append(Series(title, np.arange(_SEED_COUNT) + 1, np.array(values), style, "points"))
        counts.append(f"{title} {np.less(values, _MAX_SEPARATED_DISTANCE).sum()}")
    summary = Chart("Every mixture", "Mixture", "Amari distance", series, y_limits=(-0.04, 1.04))
    return StepResult(
        [Panels("The last mixture", charts), summary],
        f"Mixtures separated (distance below {_MAX_SEPARATED_DISTANCE}), of {_SEED_COUNT}: "
        f"{', '.join(counts)}. This shows a difference on planted sources, not on faces.",
        f"Planted data: two Beta(1, {beta:g}) sources of {_OBSERVATION_COUNT:,} values. The "
        "methods have the parameters of the recipe list.",
    )


def compare_spaces(methods: tuple[str, ...], inputs: LessonInput) -> StepResult:
    """Plot the best plane of each space, aligned with that of the input, which `methods` share."""
    examples, cache, dataset = inputs.examples, inputs.cache, inputs.examples.dataset
    models = [fit_model(dataset, inputs.get_recipe(m), examples.train, cache) for m in methods]
    trials = [score_model(model, dataset, examples.test, cache) for model in models]
    settings = ProjectionSettings(includes_training=True)
    before = project_trial(trials[0], None, settings, "input", cache=cache)
    # No method decides in the input space, so it shows no errors.
    labels = np.where(before.is_training, -1, before.labels)
    projections = {"Input": replace(before, predicted_labels=labels)}
    for trial in trials:
        title = trial.recipe.title + (f": {trial.accuracy:.0f}%" if len(trial.rows) else "")
        projections[title] = project_trial(trial, None, settings, "method", before, cache)
    styles, charts = np.array([inputs.styles[name] for name in examples.people]), []
    for title, projection in projections.items():
        fidelity = "".join(projection.describe_fidelity()[:1])
        charts.append(replace(projection.create_chart(title, styles), x_label=fidelity, y_label=""))
    return StepResult(
        [Panels("The best plane of each space, with the held-out accuracy", charts)],
        "Hollow marks are training images, large marks prototypes, and filled marks held out. "
        f"{trials[-1].recipe.title} has {format_count(trials[-1].features.shape[1], 'feature')}.",
        examples.create_caption(*(model.recipe for model in models)),
    )
