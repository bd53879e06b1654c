"""The open flow for the Zynq-7000: nextpnr, Project X-Ray, and what they lack."""
