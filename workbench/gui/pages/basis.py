"""Basis images, prototypes and reconstructions of several methods, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QLayout

from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.datasets.dataset import Dataset
from workbench.evaluation.experiments.captions import describe_recipe
from workbench.explanation import bases
from workbench.explanation.bases import MethodImages
from workbench.gui.overrides import guard_override
from workbench.gui.page import Page, PageHost
from workbench.gui.widgets.controls import (
    SegmentedControl,
    SpinBox,
    create_checkbox,
    create_label,
    describe_widget,
)
from workbench.gui.widgets.image_grid import ImageGrid
from workbench.gui.widgets.layout import create_column, create_field, create_flow
from workbench.gui.widgets.placeholder import Preview
from workbench.methods.registry import METHODS
from workbench.recognition.equivalence import create_paper_recipe
from workbench.recognition.recipe import Recipe
from workbench.recognition.training.fit import fit_model
from workbench.recognition.trial import Trial
from workbench.reporting.report import Montage, Report
from workbench.utils.errors import WorkbenchError

_VIEWS = {"basis": "Basis images", "prototypes": "Prototypes", "faces": "Reconstructions"}
_DEFAULT_METHODS = ("dcv", "ica", "eigenfaces")


@dataclass(frozen=True)
class _FitRequest:
    dataset: Dataset
    recipe: Recipe
    rows: tuple[int, ...]


class BasisPage(Page):
    """The first row is the trained model; the others are fitted to the same rows' pixels."""

    observed_events = ("trial_changed", "selection_changed")
    preview = Preview(
        "gallery",
        "What each method has learned, as images",
        "Basis images, each person's prototype, and a face rebuilt from more and more features.",
    )

    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__(state, host)
        jobs = state.jobs
        self._trained = BackgroundValue(jobs, "bases", self._create_trained_images, self.invalidate)
        self._compared = {
            name: BackgroundValue(jobs, f"bases {name}", self._fit_images, self.invalidate)
            for name, spec in METHODS.items()
            if spec.has_feature_space
        }
        self._reconstruction = BackgroundValue(
            jobs, "reconstruction", self._reconstruct_face, self.invalidate
        )
        self._trained_images: MethodImages | None = None
        self._methods: list[MethodImages] = []
        self._montages: dict[str, Montage] = {}
        self._column_count = 0
        state.dataset_changed.connect(self._discard_images)

    def _discard_images(self) -> None:
        self._trained_images, self._methods, self._montages = None, [], {}

    def _create_trained_images(self, trial: Trial) -> MethodImages:
        title = f"{trial.recipe.title}, {trial.recipe.features_title} (trained)"
        return bases.create_method_images(title, trial.model, trial.dataset, self.state.cache)

    def _fit_images(self, request: _FitRequest) -> MethodImages:
        dataset, recipe, cache = request.dataset, request.recipe, self.state.cache
        model = fit_model(dataset, recipe, np.array(request.rows), cache)
        title = f"{recipe.title}, {recipe.features_title}"
        return bases.create_method_images(title, model, dataset, cache)

    def _reconstruct_face(self, request: tuple[list[MethodImages], Dataset, int]) -> Montage:
        return bases.create_reconstruction_montage(*request, self.state.cache)

    def build(self) -> QLayout:
        self._view = SegmentedControl("View", _VIEWS, self.invalidate)
        self._page_number = SpinBox("Page", 1, 1, self.invalidate, "Show further columns.")
        self._image_number = SpinBox(
            "Image", 1, 1, self._select_image, "The face to rebuild; other pages select it too."
        )
        self._page_field = create_field("Page", self._page_number)
        self._image_field = create_field("Image", self._image_number)
        self._checkboxes = {
            name: create_checkbox(
                METHODS[name].title,
                self.invalidate,
                name in _DEFAULT_METHODS,
                f"Add {METHODS[name].title} on pixels, as its paper defines it.",
            )
            for name in self._compared
        }
        self.image_grid = ImageGrid("Model images")
        self._caption = describe_widget(create_label(role="caption", wrap=True), "Caption")
        return create_column(
            create_flow(self._view, self._page_field, self._image_field),
            create_flow("Compare with", *self._checkboxes.values()),
            self.image_grid,
            self._caption,
            grow=self.image_grid,
        )

    def _select_image(self, number: int) -> None:
        self.state.select_rows([number - 1])

    def _request_methods(self) -> tuple[list[MethodImages], str]:
        """Return the rows that are ready, and a note on the others."""
        trial, notes = self.trial, []
        # While an iterative method runs, each result stays in view until the next is ready.
        if not (self.state.is_iterating and self.state.jobs.is_active("bases")):
            self._trained_images = self._trained.get(trial) or self._trained_images
        methods = [self._trained_images] if self._trained_images else []
        rows = tuple(bases.limit_training_rows(trial.dataset, trial.model.rows).tolist())
        on_pixels = Recipe(features="pixels", seed=trial.recipe.seed)
        for name, value in self._compared.items():
            if not self._checkboxes[name].isChecked():
                continue
            request = _FitRequest(trial.dataset, create_paper_recipe(on_pixels, name), rows)
            if images := value.get(request):
                methods.append(images)
            else:
                notes.append(f"{METHODS[name].title}: {value.error or 'training…'}")
        if len(rows) < len(trial.model.rows):
            notes.append(f"The compared methods are fitted to {len(rows):,} training images.")
        return methods, " ".join(notes)

    def _count_columns(self) -> int:
        """Return how many images fill a row, when the rows fill the height."""
        height = self.image_grid.height() / max(len(self._methods), 2)
        return int(np.clip((self.image_grid.width() - 170) // (0.82 * height), 4, 12))

    def _select_columns(self, items: Sequence[int]) -> Sequence[int]:
        count = self._column_count
        page = min(self._page_number.value(), -(-len(items) // count)) - 1
        return items[page * count : (page + 1) * count]

    def redraw(self) -> None:
        self._methods, note = self._request_methods()
        methods, trial, view = self._methods, self.trial, self._view.value
        self._page_field.setVisible(view != "faces")
        self._image_field.setVisible(view == "faces")
        self._column_count = self._count_columns()
        if methods:
            row = self.state.current_row
            row = int(trial.rows[0] if len(trial.rows) else 0) if row is None else row
            self._image_number.set_value(row + 1, len(trial.dataset))
            indices = range(max(len(method.basis.images) for method in methods))
            labels = bases.get_shared_labels(methods)
            page_count = -(-len(labels if view == "prototypes" else indices) // self._column_count)
            self._page_number.set_value(min(self._page_number.value(), page_count), page_count)
            self._page_number.setSuffix(f" of {page_count}")
            self._montages["basis"] = bases.create_basis_montage(
                methods, self._select_columns(indices)
            )
            self._montages["prototypes"] = bases.create_prototype_montage(
                methods, trial.dataset, self._select_columns(labels)
            )
            if montage := self._reconstruction.get((methods, trial.dataset, row)):
                self._montages["faces"] = montage
        montage = self._montages.get(view)
        self.image_grid.show_montage(montage)
        self._caption.setText(f"{montage.caption if montage else 'Computing…'} {note}")

    @guard_override
    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self.is_current and self._count_columns() != self._column_count:
            self.invalidate()

    def get_report(self) -> Report | None:
        if not self._methods:
            return None
        recipes = [method.regressor.model.recipe for method in self._methods]
        return Report(
            "Bases and reconstructions",
            [f"{describe_recipe(recipe)}." for recipe in recipes],
            (),
            list(self._montages.values()),
            [recipe.as_dict() for recipe in recipes],
        )

    def get_command(self) -> str:
        raise WorkbenchError("No command gives these images; export them instead.")
