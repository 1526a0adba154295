"""Printing from kernels, and the `expect_` checks."""

__all__: list[str] = []
