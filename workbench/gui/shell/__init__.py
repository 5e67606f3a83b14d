"""The parts of the main window around a page: actions, menus, messages and layout."""
