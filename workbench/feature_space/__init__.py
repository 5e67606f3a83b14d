"""Two-dimensional views of a method's feature space."""
