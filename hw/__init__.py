"""Boards, shells, toolchains and reports."""
