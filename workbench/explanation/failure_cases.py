"""Computed cases in which one method fails and its successor does not."""

import numpy as np

from workbench.explanation.examples import LessonInput, select_examples
from workbench.explanation.steps import StepResult
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import Recipe
from workbench.reporting.report import Chart, Panels, Series
from workbench.reporting.styles import NEUTRAL_STYLE, Style, get_method_styles, get_person_style
from workbench.utils import progress
from workbench.utils.arrays import Array, compute_class_means, compute_distances
from workbench.utils.errors import WorkbenchError

_MAX_PERSON_COUNT = 40
_IMAGE_WIDTHS = 4, 6, 8, 10, 11, 12, 13, 15, 18, 23, 32, 46
_RING_COUNT, _RING_SIZE, _GRID_SIZE = 3, 40, 44
_SEED_COUNT, _OBSERVATION_COUNT = 20, 1000
MAX_SEPARATED_DISTANCE = 0.1


def explain_null_space(inputs: LessonInput) -> StepResult:
    """Measure the held-out accuracy of the discriminant methods as the images shrink."""
    examples = select_examples(inputs.dataset, _MAX_PERSON_COUNT)
    if not len(examples.test):
        raise WorkbenchError("This step holds out images; it needs 3 distinct ones of a person.")
    recipes = {m: create_paper_recipe(Recipe(), m) for m in ("dcv", "kpca-lda", "kdcv")}
    labels, expected = examples.training_labels, examples.dataset.labels[examples.test]
    sizes, rows = [(width, round(width * 56 / 46)) for width in _IMAGE_WIDTHS], []
    for size in sizes:
        progress.check_cancelled()
        pixels = examples.extract_pixels(size)
        train, test = pixels[examples.train], pixels[examples.test]
        predictions = [compute_distances(test, compute_class_means(train, labels)).argmin(axis=1)]
        for recipe in recipes.values():
            predictions.append(recipe.create_estimator().fit(train, labels).predict(test))
        rows.append(100 * (np.array(predictions) == expected).mean(axis=1))
    titles = ["Nearest mean", *(recipe.title for recipe in recipes.values())]
    styles, counts = [NEUTRAL_STYLE, *get_method_styles(list(recipes))], np.prod(sizes, axis=1)
    curves = zip(titles, np.transpose(rows), styles, strict=True)
    series = [Series(title, counts, accuracies, style) for title, accuracies, style in curves]
    rank = len(labels) - len(examples.people)
    axis_labels, marker = ("Pixels per image", "Accuracy (%)"), (f"M − C = {rank}", rank)
    chart = Chart("Accuracy as the images shrink", *axis_labels, series, "log", marker=marker)
    observation = " ".join(
        f"At {counts[index]:,} pixels: "
        + ", ".join(f"{each.label} {each.y[index]:.0f}%" for each in series)
        + "."
        for index in (-1, np.abs(counts - rank).argmin())
    )
    observation += " With no null space, the solver adds a ridge, and DCV becomes least squares."
    caption = examples.create_caption("Pixels, with the paper's settings: the kernel is (xᵀy + 1)²")
    return StepResult([chart], observation, caption)


def explain_decision_regions(inputs: LessonInput) -> StepResult:
    """Fit DCV and KDCV to concentric rings, and plot what each predicts over the plane."""
    generator, labels = np.random.default_rng(0), np.arange(_RING_COUNT).repeat(_RING_SIZE)
    angles = generator.uniform(0, 2 * np.pi, (2, len(labels)))
    radii = generator.normal(labels + 0.5, 0.13, angles.shape)
    train, test = np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=2)
    ticks = np.linspace(-_RING_COUNT, _RING_COUNT, _GRID_SIZE)
    grid, charts = np.stack(np.meshgrid(ticks, ticks), axis=2).reshape(-1, 2), []
    for recipe in (inputs.recipes["dcv"], inputs.recipes["kdcv"]):
        estimator = recipe.create_estimator()
        estimator.fit(train, labels)
        regions, series = estimator.predict(grid), []
        for label in range(_RING_COUNT):
            style = get_person_style(label)
            series.append(Series("", *grid[regions == label].T, Style(style.color), "points"))
            series.append(
                Series(f"Class {label + 1}", *test[labels == label].T, style, "prototypes")
            )
        title = f"{recipe.title}: {(estimator.predict(test) == labels).mean():.0%}"
        charts.append(Chart(title, "", "", series))
    return StepResult(
        [Panels("Decision regions, with the held-out accuracy", charts)],
        "Large marks are held-out points. Small dots have the colour of the predicted class.",
        f"Planted data: {_RING_COUNT} rings of {_RING_SIZE} training and {_RING_SIZE} held-out "
        "points. DCV and KDCV have the parameters of the recipe list.",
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
            recipe = inputs.recipes[method].changed(seed=seed, n_components=2, n_selected=None)
            # With a callback, a fit that does not converge gives no warning.
            estimator = recipe.create_estimator().fit(mixtures, [0, 1], lambda _: None)
            estimates |= {
                "Whitened": estimator.principal_axes_,
                recipe.title: estimator.components_,
            }
        for title, estimate in estimates.items():
            distances.setdefault(title, []).append(compute_amari_distance(estimate @ sources.T))
    scale, styles = np.sqrt(_OBSERVATION_COUNT), [NEUTRAL_STYLE, *get_method_styles(methods)]
    charts = [Chart("Sources", "", "", [Series("", *sources, NEUTRAL_STYLE, "points")])]
    series, counts = [], []
    for (title, values), style in zip(distances.items(), styles, strict=True):
        points = Series("", *(scale * estimates[title]), Style(style.color), "points")
        charts.append(Chart(f"{title}: {values[-1]:.2f}", "", "", [points]))
        series.append(Series(title, np.arange(_SEED_COUNT) + 1, np.array(values), style, "points"))
        counts.append(f"{title} {np.less(values, MAX_SEPARATED_DISTANCE).sum()}")
    summary = Chart("Every mixture", "Mixture", "Amari distance", series, y_limits=(-0.04, 1.04))
    return StepResult(
        [Panels("The last mixture", charts), summary],
        f"Mixtures separated (distance below {MAX_SEPARATED_DISTANCE}), of {_SEED_COUNT}: "
        f"{', '.join(counts)}. This shows a difference on planted sources, not on faces.",
        f"Planted data: two Beta(1, {beta:g}) sources of {_OBSERVATION_COUNT:,} values. The "
        "methods have the parameters of the recipe list.",
    )
