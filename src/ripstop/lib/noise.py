"""Perlin and curl noise."""

__all__: list[str] = []
