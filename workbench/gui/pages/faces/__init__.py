"""The Faces page: browsing and correcting the dataset."""
