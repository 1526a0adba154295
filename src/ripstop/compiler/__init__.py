"""The pipeline from a kernel to a binary, its cache keys, and the layout of its arguments."""
