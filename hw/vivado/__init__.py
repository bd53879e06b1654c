"""Vivado: a batch project for a board, its reports, and the core as an IP folder."""
