"""Light and dark colors, the type scale, icons and the markers that identify people."""

import json
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

# Not deferred: the import would block a visible window for over 200 ms, and it creates PySide6's
# classes, which is not safe on a worker thread.
from pyqtgraph.graphicsItems.ScatterPlotItem import Symbols
from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import (
    QBrush,
    QColor,
    QFont,
    QFontDatabase,
    QIcon,
    QIconEngine,
    QPainter,
    QPalette,
    QPixmap,
)
from PySide6.QtWidgets import QApplication

from workbench.reporting import styles

THEMES = {"system": "System", "light": "Light", "dark": "Dark"}
RESOURCE_DIRECTORY = Path(__file__).with_name("resources")

# role: (light, dark). Text roles have a contrast of at least 4.5:1 on base and window.
_COLORS = {
    "window": ("#eef0f4", "#14161a"),
    "base": ("#ffffff", "#1e2127"),
    "subtle": ("#f7f8fa", "#23272e"),
    "control": ("#ffffff", "#292d35"),
    "hover": ("#e3e6ec", "#31363f"),
    "border": ("#dde1e8", "#30353e"),
    "outline": ("#c5cbd6", "#444b57"),
    "text": ("#1a1f29", "#e7eaf0"),
    "muted": ("#5c6575", "#9ba4b3"),
    "disabled": ("#a3aab7", "#606876"),
    "accent": ("#2458d3", "#7aa7ff"),
    "primary": ("#2a62e2", "#3468e0"),
    "primary_hover": ("#1f50c2", "#4678ec"),
    "on_primary": ("#ffffff", "#ffffff"),
    "selection": ("#dde8fd", "#28385a"),
    "error": ("#c62828", "#ff8078"),
    "error_fill": ("#fde6e4", "#47262a"),
    "warning": ("#965a00", "#f0b44c"),
    "success": ("#15774a", "#56cf94"),
}
# role: (size relative to the system font, bold)
_FONTS = {
    "figure": (1.6, True),
    "title": (1.3, True),
    "slide": (1.2, False),
    "heading": (1.08, True),
    "strong": (1.0, True),
    "section": (0.88, True),
    "caption": (0.92, False),
    "badge": (0.92, False),
    "recording": (0.92, True),
}
_PALETTE_ROLES = {
    "Window": "window",
    "WindowText": "text",
    "Base": "base",
    "AlternateBase": "subtle",
    "Text": "text",
    "Button": "control",
    "ButtonText": "text",
    "PlaceholderText": "muted",
    "Highlight": "primary",
    "HighlightedText": "on_primary",
    "Accent": "primary",
    "Link": "accent",
    "Mid": "border",
    "ToolTipBase": "base",
    "ToolTipText": "text",
}

_is_dark = False
_font_scale = 1.0


def apply_theme(name: str) -> None:
    """Set the application's palette and style sheet for `name`, a key of `THEMES`."""
    global _is_dark
    system_is_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    _is_dark = name == "dark" or (name != "light" and system_is_dark)
    palette = QPalette(get_color("control"), get_color("window"))
    for palette_role, role in _PALETTE_ROLES.items():
        palette.setColor(QPalette.ColorRole[palette_role], get_color(role))
    for palette_role in ("WindowText", "Text", "ButtonText"):
        palette.setColor(
            QPalette.ColorGroup.Disabled, QPalette.ColorRole[palette_role], get_color("disabled")
        )
    values = {role: pair[_is_dark] for role, pair in _COLORS.items()}
    template = Template((RESOURCE_DIRECTORY / "style.qss").read_text(encoding="utf-8"))
    style_sheet = template.substitute(values, resources=RESOURCE_DIRECTORY.as_posix())
    application: Any = QApplication.instance()
    if style_sheet != application.styleSheet():
        application.setStyleSheet("")  # Replacing one sheet by another is five times slower.
        application.setPalette(palette)
        application.setStyleSheet(style_sheet)


def set_font_scale(scale: float) -> None:
    """Scale all type relative to the system font, also in the widgets that exist."""
    global _font_scale
    ratio, _font_scale = scale / _font_scale, scale
    if ratio == 1:
        return

    application: Any = QApplication.instance()
    style_sheet, font = application.styleSheet(), application.font()
    font.setPointSizeF(font.pointSizeF() * ratio)
    application.setStyleSheet("")  # A style sheet keeps a new font from reaching the widgets.
    application.setFont(font)
    application.setStyleSheet(style_sheet)
    for widget in application.allWidgets():
        if role := widget.property("role"):
            widget.setFont(get_font(role))


def is_dark() -> bool:
    return _is_dark


def get_color(role: str, alpha: int = 255) -> QColor:
    return with_alpha(_COLORS[role][_is_dark], alpha)


def with_alpha(color: QColor | str, alpha: int) -> QColor:
    result = QColor(color)
    result.setAlpha(alpha)
    return result


def get_font(role: str) -> QFont:
    """Return the font of a type scale role; roles without an entry get the system font."""
    scale, is_bold = _FONTS.get(role, (1.0, False))
    font = QFont(QApplication.font())
    font.setPointSizeF(font.pointSizeF() * scale)
    font.setWeight(QFont.Weight.DemiBold if is_bold else QFont.Weight.Normal)
    return font


@cache
def _load_icon_font() -> tuple[str, dict[str, str]]:
    """Read one font from qtawesome's files: importing it loads twelve, and delays start-up."""
    specification: Any = find_spec("qtawesome")
    directory = Path(specification.origin).with_name("fonts")
    font_id = QFontDatabase.addApplicationFont(str(next(directory.glob("material*6-*.ttf"))))
    code_points = json.loads(next(directory.glob("material*6-*.json")).read_bytes())
    return QFontDatabase.applicationFontFamilies(font_id)[0], code_points


@lru_cache(512)
def _render_icon(name: str, color: str, width: int, size: int) -> QPixmap:
    """The glyph is on the left: a `width` above `size` leaves a gap before a button's text."""
    family, code_points = _load_icon_font()
    font = QFont(family)
    font.setPixelSize(size)
    font.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    pixmap = QPixmap(width, size)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setFont(font)
        painter.setPen(QColor(color))
        glyph = chr(int(code_points[name.removeprefix("mdi6.")], 16))
        painter.drawText(QRect(0, 0, size, size), Qt.AlignmentFlag.AlignCenter, glyph)
    return pixmap


class _IconEngine(QIconEngine):
    """Looks its color up when it paints, so that an icon follows the theme."""

    def __init__(self, name: str, role: str) -> None:
        super().__init__()
        self._name, self._role = name, role

    def clone(self) -> QIconEngine:
        return _IconEngine(self._name, self._role)

    def pixmap(self, size: QSize, mode: QIcon.Mode, state: QIcon.State) -> QPixmap:
        role = "accent" if state == QIcon.State.On else self._role
        color = _COLORS["disabled" if mode == QIcon.Mode.Disabled else role][_is_dark]
        width, height = max(1, size.width()), max(1, size.height())
        return QPixmap(_render_icon(self._name, color, width, min(width, height)))

    def paint(self, painter: QPainter, rect: QRect, mode: QIcon.Mode, state: QIcon.State) -> None:
        size = rect.size() * painter.device().devicePixelRatio()
        painter.drawPixmap(rect, self.pixmap(size, mode, state))


@cache
def get_icon(name: str, role: str = "text") -> QIcon:
    """Return the Material Design icon `name`, such as "mdi6.play", in the color of `role`."""
    if name.removeprefix("mdi6.") not in _load_icon_font()[1]:
        raise KeyError(f"Unknown icon name {name!r}.")
    return QIcon(_IconEngine(name, role))


def get_person_color(style: int, alpha: int = 255) -> QColor:
    return with_alpha(styles.get_person_style(style).color, alpha)


@cache  # pyqtgraph renders a symbol again for each distinct brush object.
def _get_color_brush(color: str, alpha: int) -> QBrush:
    return QBrush(with_alpha(color, alpha))


def get_brush(style: int, alpha: int = 255) -> QBrush:
    return _get_color_brush(styles.get_person_style(style).color, alpha)


def draw_marker(painter: QPainter, style: int, x: float, y: float, size: float) -> None:
    """Draw the symbol of `style`, centered on (x, y)."""
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.translate(x, y)
    painter.scale(size, size)
    painter.fillPath(Symbols[styles.get_person_style(style).screen_symbol], get_brush(style))
    painter.restore()
