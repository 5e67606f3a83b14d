"""The controls that choose the training and test images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QListWidget,
    QListWidgetItem,
    QMenu,
    QPushButton,
    QWidget,
    QWidgetAction,
)

from workbench.app.state import AppState
from workbench.app.training import get_max_group_count
from workbench.app.workspace import DEFAULT_PROTOCOL
from workbench.datasets.dataset import Dataset
from workbench.datasets.splits import (
    SPLIT_KINDS,
    SplitProtocol,
    get_default_train_count,
    get_protocol_presets,
    has_given_split,
)
from workbench.gui.page import PageHost
from workbench.gui.widgets.controls import ComboBox, SpinBox, describe_widget, escape_mnemonics
from workbench.gui.widgets.layout import Form
from workbench.recognition.recipe import SETTINGS
from workbench.utils.errors import WorkbenchError
from workbench.utils.text import truncate_text

_MAX_LEAVE_ONE_OUT_IMAGES = 2500  # The index arrays of its splits grow quadratically.
_MAX_FIELD_VALUES = 200  # A field with more values is an identifier, not a condition.


class ValuePicker(QPushButton):
    """A button whose menu checks any number of a field's values."""

    def __init__(self, name: str, tooltip: str, on_change: Callable[[tuple[str, ...]], object]):
        super().__init__()
        describe_widget(self, name, tooltip)
        self.setProperty("role", "picker")
        self.setMinimumWidth(60)
        self._on_change = on_change
        self._values: list[str] = []
        self._list = describe_widget(QListWidget(), f"{name} values")
        self._list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._list.itemChanged.connect(self._on_item_changed)
        menu = QMenu(self)
        action = QWidgetAction(menu)
        action.setDefaultWidget(self._list)
        menu.addAction(action)
        menu.aboutToShow.connect(self._list.setFocus)
        self.setMenu(menu)

    def set_values(self, counts: dict[str, int], checked: Sequence[str]) -> None:
        self._list.blockSignals(True)
        texts = [f"{value}  ({count:,})" for value, count in counts.items()]
        if texts != [self._list.item(index).text() for index in range(self._list.count())]:
            self._values = list(counts)
            self._list.clear()
            for text in texts:
                self._list.addItem(QListWidgetItem(text))
            self._list.ensurePolished()
            self._list.setFixedHeight(min(12, len(texts)) * self._list.sizeHintForRow(0) + 6)
        for index, value in enumerate(self._values):
            state = Qt.CheckState.Checked if value in checked else Qt.CheckState.Unchecked
            self._list.item(index).setCheckState(state)
        self._list.blockSignals(False)
        self.setText(escape_mnemonics(truncate_text(", ".join(checked), 18)) or "The rest")

    def _on_item_changed(self) -> None:
        states = (self._list.item(index).checkState() for index in range(len(self._values)))
        pairs = zip(self._values, states, strict=True)
        self._on_change(tuple(value for value, state in pairs if state == Qt.CheckState.Checked))


class SplitForm(Form):
    def __init__(self, state: AppState, host: PageHost) -> None:
        super().__init__()
        self._state, self._host = state, host
        self._presets: dict[str, SplitProtocol] = {}
        self._fields: dict[str, dict[str, int]] = {}
        self._default_kind, self._default_count, self._max_count = "random", 1, 1
        self._drawn_key: tuple[object, ...] = ()
        self._kind = ComboBox(
            "Split",
            {"random": SPLIT_KINDS["random"]},
            partial(self._run_change, self._set_kind),
            "Which images train; the others are held out to test.\nFlag: --split",
        ).make_shrinkable()
        self._count = SpinBox(
            "Train per person",
            1,
            999,
            lambda count: state.set_protocol(replace(state.protocol, train_per_person=count)),
            "Training images per person. Copies and a burst count as one.\n"
            "Flag: --train-per-person",
        )
        self._count.setSuffix(" per person")
        self._field = ComboBox(
            "Field",
            {},
            partial(self._run_change, self._set_field),
            "The metadata field that divides the images.",
        ).make_shrinkable()
        self._pickers = {
            side: ValuePicker(
                title,
                f"The values whose images are used.\nFlag: --{side.replace('_', '-')}",
                partial(self._run_change, partial(self._set_condition, side)),
            )
            for side, title in (("train_where", "Train where"), ("test_where", "Test where"))
        }
        self._fold = ComboBox(
            "Fold",
            {},
            lambda index: state.set_protocol(state.protocol, index),
            "The fold that the plots show. Experiments run every fold.",
        ).make_shrinkable()
        self._fold_count = SpinBox(
            "Folds",
            2,
            100,
            lambda count: state.set_protocol(replace(state.protocol, folds=count)),
            "The number of folds of cross-validation.\nFlag: --folds",
        )
        self._seed = SpinBox(
            "Seed",
            0,
            int(SETTINGS["seed"].limits[1]),
            lambda seed: state.set_recipe(state.recipe.changed(seed=seed)),
            f"{SETTINGS['seed'].help}\nFlag: --seed",
        )
        self.add_row("Train on", self._count)
        others = self._kind, self._field, self._fold_count, self._fold, self._seed
        for control in (*others, *self._pickers.values()):
            self.add_row(control.accessibleName(), control)
        state.dataset_changed.connect(self._on_dataset_changed)
        state.settings_changed.connect(self.redraw)
        state.trial_changed.connect(self.redraw)
        self.redraw()

    def _on_dataset_changed(self) -> None:
        dataset = self._state.dataset
        if dataset is None:
            return
        self._presets = get_protocol_presets(dataset)
        self._fields = _get_usable_fields(dataset)
        self._default_kind = "given" if has_given_split(dataset) else "random"
        self._default_count = get_default_train_count(dataset.labels, dataset.groups)
        self._max_count = max(1, get_max_group_count(dataset) - 1)
        kinds = [*["given"] * (self._default_kind == "given"), "random", "first", "k-fold"]
        kinds += ["leave-one-out"] * (len(dataset) <= _MAX_LEAVE_ONE_OUT_IMAGES)
        kinds += ["metadata", "leave-one-value-out"] * bool(self._fields)
        options = {kind: SPLIT_KINDS[kind] for kind in kinds}
        self._kind.set_options(options | {title: title for title in self._presets})
        self._field.set_options({name: name for name in self._fields})
        self._drawn_key = ()

    def _get_field(self) -> str:
        protocol = self._state.protocol
        conditions = protocol.train_where + protocol.test_where
        return conditions[0][0] if conditions else protocol.group_by or next(iter(self._fields), "")

    def redraw(self) -> None:
        state, protocol = self._state, self._state.protocol
        fold_names = state.training_result.fold_names if state.training_result else ()
        if (key := (protocol, state.fold_index, fold_names)) == self._drawn_key:
            return
        self._drawn_key = key
        kind = self._default_kind if protocol.kind == "auto" else protocol.kind
        settings = replace(protocol, repeats=1, seed=0)
        presets = (
            t for t, preset in self._presets.items() if replace(preset, repeats=1) == settings
        )
        self._kind.set_value(next(presets, kind))
        self._count.set_value(protocol.train_per_person or self._default_count, self._max_count)
        self._seed.set_value(state.recipe.seed)
        field = self._get_field()
        self._field.set_value(field)
        self._fold_count.set_value(protocol.folds)
        self._fold.set_options(dict(enumerate(fold_names)))
        self._fold.set_value(min(state.fold_index, len(fold_names) - 1))
        for side, picker in self._pickers.items() if kind == "metadata" else ():
            checked = dict(getattr(protocol, side)).get(field, ())
            picker.set_values(self._fields.get(field, {}), checked)
        fields_by_kind: dict[str, list[QWidget]] = {
            "random": [self._count],
            "first": [self._count],
            "metadata": [self._field, *self._pickers.values()],
            "k-fold": [self._fold_count, self._fold],
            "leave-one-out": [self._fold],
            "leave-one-value-out": [self._field, self._fold],
        }
        self.show_rows([self._kind, *fields_by_kind.get(kind, ()), self._seed])

    def _run_change(self, change: Callable[..., None], value: object) -> None:
        self._drawn_key = ()
        self._host.run_action(partial(change, value))
        self.redraw()

    def _set_kind(self, kind: str, field: str = "") -> None:
        current, field = self._state.protocol, field or self._get_field()
        protocol = replace(
            DEFAULT_PROTOCOL, train_per_person=current.train_per_person, group_by=current.group_by
        )
        if kind in self._presets:
            protocol = replace(self._presets[kind], repeats=1)
        elif kind == "metadata":
            first_value = next(iter(self._fields[field]))
            protocol = replace(protocol, kind=kind, train_where=((field, (first_value,)),))
        elif kind == "leave-one-value-out":
            protocol = replace(protocol, kind=kind, group_by=field)
        else:
            protocol = replace(protocol, kind="auto" if kind == self._default_kind else kind)
        self._state.set_protocol(protocol)

    def _set_field(self, field: str) -> None:
        self._set_kind(self._state.protocol.kind, field)

    def _set_condition(self, side: str, values: tuple[str, ...]) -> None:
        """A value that is checked on one side is unchecked on the other."""
        protocol, field = self._state.protocol, self._get_field()
        sides = {
            each: [v for v in dict(getattr(protocol, each)).get(field, ()) if v not in values]
            for each in self._pickers
        } | {side: list(values)}
        if not any(sides.values()):
            raise WorkbenchError("Choose at least one value to train on or to test.")
        train, test = (((field, tuple(chosen)),) if chosen else () for chosen in sides.values())
        self._state.set_protocol(replace(protocol, train_where=train, test_where=test))


def _get_usable_fields(dataset: Dataset) -> dict[str, dict[str, int]]:
    fields = dataset.metadata_counts.items()
    return {name: counts for name, counts in fields if 1 < len(counts) <= _MAX_FIELD_VALUES}
