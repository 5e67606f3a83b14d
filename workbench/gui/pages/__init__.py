"""The Faces, Scatter, Basis and Results tabs."""
