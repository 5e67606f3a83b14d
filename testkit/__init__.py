"""Synthetic inputs, the simulated camera and the GUI driver, for tests and benchmarks."""
