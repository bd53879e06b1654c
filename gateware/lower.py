"""From an integer network to its core."""

from tritree.gateware.core import Core, Options
from tritree.model.inputs import Signal
from tritree.model.network import Network


def lower(network: Network, options: Options) -> Core:
    """Plan the hardware of ``network``: streaming for a signal, else fully parallel."""
    if isinstance(network.input, Signal):
        from tritree.gateware.ternary.core import TernaryCore

        return TernaryCore(network, options)
    if options.continuous:
        raise ValueError("continuous mode needs a signal model")
    from tritree.gateware.trees.core import TreeCore

    return TreeCore(network, options)
