"""Random samples from distributions and shapes."""

__all__: list[str] = []
