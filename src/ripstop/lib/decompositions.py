"""Singular values, QR and eigenvalues of small matrices."""

__all__: list[str] = []
