"""MuJoCo Warp, unchanged, as a real client: `python -m benchmarks.client --help`."""
