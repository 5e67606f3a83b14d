"""Application state, undo and jobs, without Qt."""
