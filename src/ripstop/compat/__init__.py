"""Warp's module names and older spellings."""
