"""The lessons, which explain the methods step by step on the open dataset."""
