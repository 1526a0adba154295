"""Helpers that Warp keeps in `warp.utils`."""
