"""A temporary user profile, so that nothing reads or writes the real one."""

import os

from PySide6.QtCore import QSettings


def isolate_profile(directory):
    """Keep this process's data and settings under `directory`, on every system.

    A child process inherits all but Qt's settings on Windows, so one with a window calls this too.
    """
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        os.environ[name] = str(directory)
    os.environ["WIN_PD_OVERRIDE_LOCAL_APPDATA"] = str(directory)  # Read by platformdirs.
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(directory))
