"""Drivers. This package needs NumPy, and pyserial for a serial port: no torch and no Amaranth."""
