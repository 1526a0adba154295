"""From decorated Python functions to IR."""
