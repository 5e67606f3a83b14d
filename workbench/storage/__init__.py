"""The model file, the one write path to it, and the private files of the window."""
