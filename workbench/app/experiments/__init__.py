"""Controllers of the pages that plot, compare and tune recipes."""
