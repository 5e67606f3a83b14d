"""Preferences that persist between runs of the window."""

from PySide6.QtCore import QSettings

from workbench.utils.directories import APPLICATION


def get_settings() -> QSettings:
    return QSettings(QSettings.Format.IniFormat, QSettings.Scope.UserScope, APPLICATION, "window")


def get_text_setting(key: str, default: str = "") -> str:
    return str(get_settings().value(key, default) or default)


def get_flag_setting(key: str, default: bool) -> bool:
    return bool(get_settings().value(key, default, bool))
