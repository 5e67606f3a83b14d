"""Sorting a directory of unlabelled photos into a new dataset."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QLineEdit, QWidget

from workbench.app.jobs import JobScope
from workbench.app.photo_clusters import PhotoClusters, cluster_photos
from workbench.app.state import AppState
from workbench.datasets.dataset import Dataset
from workbench.datasets.names import MAX_NAME_LENGTH, escape_undecodable
from workbench.gui.documents import Documents
from workbench.gui.widgets.controls import (
    SpinBox,
    create_button,
    create_checkbox,
    create_label,
    describe_widget,
)
from workbench.gui.widgets.gallery import FaceGallery, Tile
from workbench.gui.widgets.layout import (
    STRETCH,
    Card,
    create_column,
    create_field,
    create_row,
    create_splitter,
)
from workbench.utils.errors import USER_ERRORS, format_error
from workbench.utils.text import format_count

_JOB_KEY = "cluster"


class ClusterDialog(QDialog):
    """Shows each cluster, to be named or left out. Nothing is stored until it is accepted."""

    def __init__(
        self, parent: QWidget, state: AppState, documents: Documents, directory: Path
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Cluster unlabelled photos")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.resize(940, 600)
        self._state, self._documents, self._directory = state, documents, directory
        self._result: PhotoClusters | None = None
        self._names: dict[int, str] = {}
        self._inclusion_overrides: dict[int, bool] = {}
        self._build_layout()
        self.finished.connect(lambda: state.jobs.cancel(_JOB_KEY))
        work = partial(cluster_photos, [directory], state.cache)
        state.jobs.submit(
            _JOB_KEY, work, self._on_clustered, scope=JobScope.SESSION, on_error=self._on_error
        )

    def _build_layout(self) -> None:
        self._summary = describe_widget(create_label(wrap=True), "Cluster summary")
        self._clusters = FaceGallery("Clusters", line_count=2, image_height=100)
        self._clusters.empty_text = "Finding and grouping the faces…"
        self._clusters.connect_current(lambda _: self._show_current_cluster())
        self._faces = FaceGallery("Cluster faces", image_height=80)
        self._name_edit = describe_widget(
            QLineEdit(maxLength=MAX_NAME_LENGTH), "Name", "Clusters with one name are merged."
        )
        self._name_edit.textEdited.connect(self._on_name_edited)
        self._name_edit.returnPressed.connect(self._select_next_cluster)
        self._include_box = create_checkbox("Include", self._on_include_toggled)
        name_field = create_field("Name", self._name_edit)
        controls = create_row(name_field, self._include_box, grow=name_field)
        self._inspector = Card("", create_column(controls, self._faces, grow=self._faces))
        self._inspector.setEnabled(False)
        self._min_size_box = SpinBox(
            "Minimum size", 1, 999, lambda _: self._show_clusters(), "Leave out smaller clusters."
        )
        self._create_button = create_button("Create dataset", self._create_dataset, primary=True)
        self._create_button.setEnabled(False)
        cancel_button = create_button("Cancel", self.reject)
        for button in (cancel_button, self._create_button):
            button.setAutoDefault(False)  # Enter confirms a name.
        splitter = create_splitter((self._clusters, 1), (self._inspector, 1))
        size_field = create_field("Minimum size", self._min_size_box)
        buttons = create_row(size_field, STRETCH, cancel_button, self._create_button)
        layout = create_column(self._summary, splitter, buttons, grow=splitter)
        layout.setContentsMargins(16, 14, 16, 14)
        self.setLayout(layout)

    def _on_error(self, error: Exception) -> None:
        self._clusters.empty_text = ""
        self._clusters.viewport().update()
        self._summary.setText(format_error(error))
        self._create_button.setEnabled(self._result is not None)
        if not isinstance(error, USER_ERRORS):
            self._state.post_error(error)

    def _on_clustered(self, result: PhotoClusters) -> None:
        self._result = result
        # Single faces in group photos are mostly bystanders.
        self._min_size_box.set_value(min(2, len(result.clusters[0])))
        self._inspector.setEnabled(True)
        self._show_clusters()
        self._clusters.set_current_index(0)
        self._show_current_cluster()
        self._name_edit.setFocus()

    def _get_name(self, index: int) -> str | None:
        """Return the name of a cluster, or None if it is left out."""
        assert self._result is not None
        is_large = len(self._result.clusters[index]) >= self._min_size_box.value()
        typed_name = self._names.get(index, "").strip()
        if not self._inclusion_overrides.get(index, is_large or bool(typed_name)):
            return None
        return typed_name or self._result.get_default_name(index)

    def _show_clusters(self) -> None:
        if not (result := self._result):
            return
        names = [self._get_name(index) for index in range(len(result.clusters))]

        def create_item(index: int) -> list[Tile]:
            cluster = result.clusters[index]
            lines = [names[index] or "Left out", format_count(len(cluster), "face")]
            return [Tile(cluster[0].face.portrait, lines)]

        self._clusters.set_items(len(names), create_item, keep_position=True)
        sizes = [len(cluster) for cluster in result.clusters]
        kept_count = sum(size for size, name in zip(sizes, names, strict=True) if name)
        sentences = [
            f"{format_count(sum(sizes), 'face')} in {format_count(len(sizes), 'cluster')}.",
            f"The dataset will have {format_count(kept_count, 'image')} of "
            f"{format_count(len(set(filter(None, names))), 'person')}.",
        ]
        if result.skipped:
            sentences.append(f"{format_count(len(result.skipped), 'file')} gave no face.")
        self._summary.setText(" ".join([*sentences, *result.notices]))
        self._create_button.setEnabled(kept_count > 0)
        if (index := self._clusters.currentIndex().row()) >= 0:
            self._include_box.setChecked(names[index] is not None)

    def _show_current_cluster(self) -> None:
        assert self._result is not None
        index = self._clusters.currentIndex().row()
        cluster = self._result.clusters[index]
        self._name_edit.setPlaceholderText(self._result.get_default_name(index))
        self._name_edit.setText(self._names.get(index, ""))
        self._include_box.setChecked(self._get_name(index) is not None)
        self._faces.set_items(
            len(cluster), lambda row: [Tile(cluster[row].face.portrait, [cluster[row].path.name])]
        )

    def _on_name_edited(self, text: str) -> None:
        self._names[self._clusters.currentIndex().row()] = text
        self._show_clusters()

    def _on_include_toggled(self, is_included: bool) -> None:
        self._inclusion_overrides[self._clusters.currentIndex().row()] = is_included
        self._show_clusters()

    def _select_next_cluster(self) -> None:
        if (index := self._clusters.currentIndex().row() + 1) < self._clusters.item_count:
            self._clusters.set_current_index(index)
            self._show_current_cluster()

    def _create_dataset(self) -> None:
        assert self._result is not None
        names = [self._get_name(index) for index in range(len(self._result.clusters))]
        title = escape_undecodable(self._directory.resolve().name)
        work = partial(self._result.create_dataset, names, title)
        self._create_button.setEnabled(False)
        self._state.jobs.submit(
            _JOB_KEY, work, self._on_created, scope=JobScope.SESSION, on_error=self._on_error
        )

    def _on_created(self, dataset: Dataset) -> None:
        """The dialog stays open, with its names, if the user keeps the current document."""

        def open_dataset() -> None:
            self._state.open_dataset(dataset)
            self.accept()

        self._create_button.setEnabled(True)
        # Deferred, so that no modal dialog runs inside the delivery of a job's result.
        QTimer.singleShot(0, self, partial(self._documents.confirm_discard, open_dataset))
