"""The last step of a lesson: the examples in the input space and in each method's space."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.explanation.examples import LessonInput
from workbench.explanation.steps import StepResult
from workbench.feature_space.projection import ProjectionSettings, project_trial
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.fit import fit_model
from workbench.recognition.trial import score_model
from workbench.reporting.report import Panels


def compare_spaces(inputs: LessonInput, recipes: Sequence[Recipe]) -> StepResult:
    """Plot the best plane of each space, aligned with that of the input, which `recipes` share."""
    examples, cache, dataset = inputs.examples, inputs.cache, inputs.examples.dataset
    models = [fit_model(dataset, recipe, examples.train, cache) for recipe in recipes]
    trials = [score_model(model, dataset, examples.test, cache) for model in models]
    settings = ProjectionSettings(includes_training=True)
    before = project_trial(trials[0], None, settings, "input", cache=cache)
    # No method decides in the input space, so it shows no errors.
    labels = np.where(before.is_training, -1, before.labels)
    projections = {"Input": replace(before, predicted_labels=labels)}
    for trial in trials:
        title = trial.recipe.title + (f": {trial.accuracy:.0f}%" if len(trial.rows) else "")
        projections[title] = project_trial(trial, None, settings, "method", before, cache)
    styles = np.array([inputs.styles[name] for name in examples.people])
    charts = [
        replace(each.create_chart(title, styles), x_label=each.describe_fidelity()[0], y_label="")
        for title, each in projections.items()
        if each.describe_fidelity()
    ]
    return StepResult(
        [Panels("The best plane of each space, with the held-out accuracy", charts)],
        "Hollow marks are training images, large marks prototypes, and filled marks held out.",
        examples.create_caption(*(model.recipe for model in models)),
    )
