"""The legend that pages share: each person's face and marker, and whether they are shown."""

from typing import Any

import numpy as np
from PySide6.QtCore import QModelIndex, QRect, QSize, Qt
from PySide6.QtGui import QFontMetrics, QKeyEvent, QPainter, QPen
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QWidget

from workbench.app.state import AppState
from workbench.app.training import find_hardest_people
from workbench.gui import theme
from workbench.gui.overrides import guard_override
from workbench.gui.widgets.controls import (
    ElidedLabel,
    SearchBox,
    create_label,
    create_link_button,
    describe_widget,
    fold_search_text,
    format_tooltip,
)
from workbench.gui.widgets.gallery import LazyListModel
from workbench.gui.widgets.images import draw_image
from workbench.gui.widgets.layout import STRETCH, create_column, create_row
from workbench.utils.text import format_count

_FEW_PEOPLE = 5
_ROW_HEIGHT = 36
_Role = Qt.ItemDataRole


class _PeopleModel(LazyListModel):
    """The people who match the search, as dataset labels."""

    def __init__(self, state: AppState, parent: QWidget) -> None:
        super().__init__(parent)
        self.state = state
        self.names: list[str] = []
        self.first_rows: list[int] = []
        self.labels: list[int] = []

    def reload(self, query: str) -> None:
        dataset, query = self.state.dataset, fold_search_text(query.strip())
        self.names = list(dataset.people) if dataset else []
        self.first_rows = (
            np.unique(dataset.labels, return_index=True)[1].tolist() if dataset else []
        )
        self.labels = [
            label
            for label, name in enumerate(self.names)
            if not query or query in fold_search_text(name)
        ]
        self.reset_rows(len(self.labels))

    def get_name(self, index: Any) -> str:
        return self.names[self.labels[index.row()]]

    @guard_override
    def data(self, index: Any, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.DisplayRole:
            return self.get_name(index)
        if role == _Role.CheckStateRole:
            is_hidden = self.get_name(index) in self.state.hidden_people
            return Qt.CheckState.Unchecked if is_hidden else Qt.CheckState.Checked
        if role == _Role.ToolTipRole and self.state.dataset:
            name = self.get_name(index)
            image_count = format_count(self.state.dataset.people[name], "image")
            return format_tooltip(f"{name}: {image_count}\nDouble-click to show only this person.")
        return None


def _fit_name(name: str, metrics: QFontMetrics, width: int) -> str:
    """Break a name that is too wide at the separator nearest its middle, then elide each line."""
    lines = [name]
    breaks = [index + 1 for index, character in enumerate(name[:-1]) if character in " _-"]
    if breaks and metrics.horizontalAdvance(name) > width:
        index = min(breaks, key=lambda each: abs(2 * each - len(name)))
        lines = [name[:index], name[index:]]
    return "\n".join(
        metrics.elidedText(line, Qt.TextElideMode.ElideMiddle, width) for line in lines
    )


class _PersonDelegate(QStyledItemDelegate):
    def sizeHint(self, option: Any, index: Any) -> QSize:
        return QSize(100, _ROW_HEIGHT)

    @guard_override
    def paint(self, painter: QPainter, option: Any, index: Any) -> None:
        model, rect = index.model(), option.rect
        state, label = model.state, model.labels[index.row()]
        is_shown = model.names[label] not in state.hidden_people
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        has_focus = option.state & QStyle.StateFlag.State_HasFocus
        if has_focus or option.state & QStyle.StateFlag.State_MouseOver:
            painter.setPen(QPen(theme.get_color("accent", 255 if has_focus else 0)))
            painter.setBrush(theme.get_color("hover"))
            painter.drawRoundedRect(rect.adjusted(1, 1, -1, -1), 5, 5)
        icon = ("checkbox-marked", "primary") if is_shown else ("checkbox-blank-outline", "muted")
        theme.get_icon(*icon).paint(painter, QRect(rect.left() + 3, rect.center().y() - 8, 18, 18))
        painter.setOpacity(1 if is_shown else 0.45)
        portrait = state.dataset.faces[model.first_rows[label]].portrait
        draw_image(painter, QRect(rect.left() + 26, rect.top() + 3, 25, 30), portrait, 4)
        style = int(state.person_styles[label])
        theme.draw_marker(painter, style, rect.left() + 63, rect.center().y() + 1, 11)
        text_rect = rect.adjusted(74, 0, -2, 0)
        text = _fit_name(model.names[label], option.fontMetrics, text_rect.width())
        painter.setOpacity(1)
        painter.setPen(theme.get_color("text" if is_shown else "muted"))
        painter.drawText(text_rect, Qt.AlignmentFlag.AlignVCenter, text)
        painter.restore()


class _PeopleView(QListView):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self.people = _PeopleModel(state, self)
        describe_widget(self, "People")
        self.setProperty("role", "gallery")
        self.setModel(self.people)
        self.setItemDelegate(_PersonDelegate(self))
        self.setUniformItemSizes(True)
        self.setEditTriggers(self.EditTrigger.NoEditTriggers)
        self.setMouseTracking(True)
        self.setSelectionMode(self.SelectionMode.NoSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.clicked.connect(self._toggle_person)
        self.doubleClicked.connect(self._isolate_person)

    def _toggle_person(self, index: QModelIndex) -> None:
        hidden = self._state.hidden_people ^ {self.people.get_name(index)}
        self._state.set_visible_people(set(self.people.names) - hidden)

    def _isolate_person(self, index: QModelIndex) -> None:
        self._state.set_visible_people([self.people.get_name(index)])

    @guard_override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        index = self.currentIndex()
        if index.isValid() and event.key() == Qt.Key.Key_Space:
            self._toggle_person(index)
        elif index.isValid() and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._isolate_person(index)
        else:
            super().keyPressEvent(event)


class PeopleList(QWidget):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self._state = state
        self._view = _PeopleView(state)
        self._count = describe_widget(ElidedLabel(role="caption"), "People shown")
        self._search = SearchBox("Search people", self._reload)
        self._hardest_button = create_link_button(
            "Hardest", self._show_hardest, "Show the five people with the closest decisions."
        )
        buttons = create_row(
            create_link_button("All", self._show_listed, "Show everyone who is listed."),
            create_link_button("None", lambda: state.set_visible_people(()), "Hide everyone."),
            create_link_button(
                "First 5", lambda: self._show_listed(_FEW_PEOPLE), "Show the first five listed."
            ),
            self._hardest_button,
            spacing=0,
        )
        heading = create_row(create_label("PEOPLE", "section"), STRETCH, self._count)
        layout = create_column(
            heading, self._search, buttons, self._view, grow=self._view, spacing=6
        )
        layout.setContentsMargins(0, 4, 0, 0)
        self.setLayout(layout)
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("AllNoneFirst 5Hardest") + 44)
        state.document_opened.connect(self._search.clear)
        state.dataset_changed.connect(self._reload)
        state.visible_people_changed.connect(self._redraw)
        state.trial_changed.connect(self._update_buttons)

    def _reload(self, *_: str) -> None:
        self._view.people.reload(self._search.text())
        self._redraw()

    def _redraw(self) -> None:
        total = len(self._view.people.names)
        self._count.setText(f"{total - len(self._state.hidden_people):,} of {total:,}")
        self._view.viewport().update()

    def _update_buttons(self) -> None:
        self._hardest_button.setEnabled(bool(self._state.trial and len(self._state.trial.rows)))

    def _show_listed(self, limit: int | None = None) -> None:
        model = self._view.people
        self._state.set_visible_people(model.names[label] for label in model.labels[:limit])

    def _show_hardest(self) -> None:
        if trial := self._state.trial:
            labels = find_hardest_people(trial, _FEW_PEOPLE)
            self._state.set_visible_people(self._view.people.names[label] for label in labels)
            model = self._view.people
            if min(labels) in model.labels:
                index = model.index(model.labels.index(min(labels)))
                self._view.scrollTo(index, QListView.ScrollHint.PositionAtTop)
