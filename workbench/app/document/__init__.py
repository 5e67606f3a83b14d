"""The open document: its versions, its undo history, and the jobs that open and save it."""
