"""One page per method, which explains it step by step on the open dataset."""
