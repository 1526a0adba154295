"""Running one kernel's source under both Ripstop and Warp."""

import pytest


def real_warp():
    """Warp itself, set to build no gradients. Skips the test where it is not installed."""
    warp = pytest.importorskip("warp")
    warp.config.enable_backward = False
    return warp


def assert_within(found, expected, tolerance):
    """Every entry is finite and close, which `assert_allclose` alone does not say of NaNs."""
    error = abs(found - expected)
    assert (error <= tolerance).all(), f"worst error {error.max()}, allowed {tolerance}"
