"""The PyTorch layers that can be exported."""

from tritree.model.nn import *  # noqa: F403
