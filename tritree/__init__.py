"""Compile trained networks to multiplier-free FPGA hardware."""
