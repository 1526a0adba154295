"""Analyses of the IR, and one file for each transformation of it."""
