"""The bus between a host link and the registers. It never waits, so every access is answered."""

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tritree.hw.host.registers import MAP_BYTES

# ``address`` counts words. ``r_data`` is valid from the cycle after ``read`` until the next read.
# ``narrow`` reports a write that the link refused. Accesses are at least two cycles apart.
RegisterBus = wiring.Signature(
    {
        "address": Out(range(MAP_BYTES // 4)),
        "read": Out(1),
        "r_data": In(32),
        "write": Out(1),
        "w_data": Out(32),
        "narrow": Out(1),
    }
)
