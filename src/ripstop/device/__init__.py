"""Devices: their memory, their streams, and loading and running binaries on them."""
