"""The integer network, its golden model, and the means to train one."""
