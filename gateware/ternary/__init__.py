"""Streaming, shift-and-add cores for ternary spiking networks."""
