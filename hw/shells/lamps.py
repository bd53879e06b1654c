"""The LEDs that every shell offers. A board shows as many as it has, from the first."""

from amaranth import Module, Signal, Value

LED_COUNT = 8


def heartbeat(m: Module, clock_hz: int) -> Value:
    """Blinks about once a second, to show that the clock runs."""
    beat = Signal(range(clock_hz))
    m.d.sync += beat.eq(beat + 1)
    return beat[-1]
