"""Data sets and input files."""
