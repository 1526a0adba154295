"""Version numbers."""

__version__ = "0.1.0"

WARP_API_VERSION = "1.20.1"
"""The Warp release whose public API Ripstop follows."""
