"""The list of a dataset's health findings, each with the button that fixes it."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QWidget

from workbench.datasets.dataset import Dataset
from workbench.gui.widgets.controls import (
    create_button,
    create_label,
    create_link_button,
    escape_mnemonics,
)
from workbench.gui.widgets.images import ImageView
from workbench.gui.widgets.layout import (
    STRETCH,
    Card,
    create_column,
    create_panel,
    create_row,
    create_scroll_area,
)
from workbench.recognition.curation.health import FINDING_TITLES, Finding
from workbench.utils.text import truncate_text

_PAGE_SIZE = 10
_IMAGE_SIZE = (46, 56)


class HealthPanel(Card):
    def __init__(
        self,
        on_fix: Callable[[Dataset, Finding], object],
        on_show: Callable[[Dataset, Finding], object],
    ) -> None:
        self._items = create_column(spacing=12)
        self._status = create_label(role="muted", wrap=True)
        self._more_button = create_link_button("Show more", self._add_page)
        content = create_column(self._status, self._items, self._more_button, STRETCH)
        super().__init__("Health", create_scroll_area(content))
        self._status.setAccessibleName("Health status")
        self._on_fix, self._on_show = on_fix, on_show
        self._dataset: Dataset | None = None
        self._findings: Sequence[Finding] | None = None
        self._widgets: list[QWidget] = []

    def set_findings(
        self, dataset: Dataset, findings: Sequence[Finding] | None, status: str
    ) -> None:
        """Show `findings`, or `status` if there are none."""
        self._status.setText(status)
        self._status.setVisible(not findings)
        if dataset is self._dataset and findings is self._findings:
            return
        self._dataset, self._findings = dataset, findings
        self.set_title(f"Health: {len(findings):,} to check" if findings else "Health")
        for widget in self._widgets:
            widget.hide()
            widget.deleteLater()
        self._widgets = []
        self._add_page()

    def _add_page(self) -> None:
        findings = self._findings or ()
        for finding in findings[len(self._widgets) :][:_PAGE_SIZE]:
            assert self._dataset
            self._widgets.append(self._create_item(self._dataset, finding))
            self._items.addWidget(self._widgets[-1])
        self._more_button.setVisible(len(self._widgets) < len(findings))

    def _create_item(self, dataset: Dataset, finding: Finding) -> QWidget:
        image = ImageView(dataset.get_caption(finding.rows[0]), height=_IMAGE_SIZE[1])
        image.setFixedSize(*_IMAGE_SIZE)
        image.set_pixels(dataset.faces[finding.rows[0]].portrait)
        fix_button = create_button(
            escape_mnemonics(truncate_text(finding.fix_title, 22)),
            partial(self._on_fix, dataset, finding),
            f"{finding.fix_title}. Undo restores it; no file is changed.",
        )
        show_button = create_link_button(
            "Show", partial(self._on_show, dataset, finding), "Show these images and their people."
        )
        text = create_column(
            create_label(FINDING_TITLES[finding.kind], "strong", wrap=True),
            create_label(finding.message, "caption", wrap=True),
            spacing=2,
        )
        return create_panel(
            create_column(
                create_row(create_column(image, STRETCH), text, grow=text),
                create_row(STRETCH, show_button, fix_button),
                spacing=4,
            )
        )
