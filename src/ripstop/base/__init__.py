"""Errors, source locations, limits and settings: what every other package needs."""
