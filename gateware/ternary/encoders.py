"""Streaming encoders: one sample a cycle, with the channels taking turns."""

from typing import Any

import numpy as np
from amaranth import Module, Mux, Shape, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tritree.gateware.core import Options
from tritree.gateware.ternary.neurons import SPIKES, spike
from tritree.gateware.ternary.parts import counter, delay, link, register, rotor
from tritree.gateware.ternary.tables import lookup
from tritree.model.formats import Format
from tritree.model.layers.encoders import TAE, MovingWindow, StepForward


class Follower(wiring.Component):
    """TAE, or SF as its case of one threshold and strict comparisons.

    Both next thresholds are looked up while the sample is compared, so the loop from one sample
    to the next is an adder, a comparator and a multiplexer.
    """

    latency = 1

    def __init__(self, layer: TAE | StepForward, source: Format, options: Options) -> None:
        self._strict = isinstance(layer, StepForward)
        self._layer = (
            layer if isinstance(layer, TAE) else TAE(thresholds=np.array([layer.threshold]))
        )
        self._source, self._endless, self._target = source, options.continuous, options.target
        lanes = layer.output(source).size // source.size
        super().__init__({"i": In(link(source, 1)), "o": Out(link(SPIKES, lanes))})

    def elaborate(self, platform: object) -> Module:
        m, layer, valid = Module(), self._layer, self.i.valid
        length, channels = self._source.shape
        turn = counter(m, channels, valid)
        tick = valid & turn.last
        time = counter(m, 2 if self._endless else length, tick, wrap=not self._endless)
        first = time.first
        steps = layer.thresholds.tolist()
        fields = {
            "base": signed(16 + layer.fraction),
            "index": Shape.cast(range(len(steps))),
            "step": Shape(max(steps).bit_length()),
        }
        state, following = rotor(m, turn, channels, data.StructLayout(fields), valid)
        sample = self.i.payload[0].shift_left(layer.fraction)
        step = state.step if len(steps) > 1 else steps[0]
        above, below = state.base + step, state.base - step
        if self._strict:
            positive, negative = (above - sample)[-1], (sample - below)[-1]
        else:
            positive, negative = ~(sample - above)[-1], ~(below - sample)[-1]
        moved = Mux(positive, above, Mux(negative, below, state.base))
        m.d.comb += following.base.eq(Mux(first, sample, moved))
        for name, entries in (("index", range(len(steps))), ("step", steps)):
            raised, lowered = (
                lookup(
                    m,
                    np.take(entries, places, mode="clip"),
                    fields[name],
                    state.index,
                    self._target,
                )
                for places in np.arange(len(steps)) + np.array([[layer.up], [-layer.down]])
            )
            chosen = Mux(positive | negative, raised, lowered)
            m.d.comb += following[name].eq(Mux(first, entries[layer.start], chosen))
        m.d.sync += self.o.valid.eq(valid)
        m.d.sync += self.o.payload[0].eq(Mux(first, 0, spike(positive, negative)))
        if layer.level_hold:
            ragged = not self._endless and length % (layer.level_hold * len(steps))
            restart = tick & time.last if ragged else None
            held = counter(m, layer.level_hold, tick, clear=restart)
            ramp = counter(m, len(steps), tick & held.last, clear=restart)
            m.d.sync += self.o.payload[1].eq(Mux(first, layer.start > 0, state.index > ramp.value))
        return m


class Averager(wiring.Component):
    """MW and TBR: a running sum of the window, compared with the sample shifted to its scale."""

    latency = 2

    def __init__(self, layer: MovingWindow, source: Format, *, endless: bool) -> None:
        self._layer, self._source, self._endless = layer, source, endless
        super().__init__({"i": In(link(source, 1)), "o": Out(link(SPIKES, 1))})

    def elaborate(self, platform: object) -> Module:
        m, window, valid = Module(), self._layer.window, self.i.valid
        length, channels = self._source.shape
        sample, bits = self.i.payload[0], window.bit_length() - 1
        turn = counter(m, channels, valid)
        span = window + 1 if self._endless else length
        time = counter(m, span, valid & turn.last, wrap=not self._endless)

        def kept(shape: Shape, start: Any) -> tuple[Any, Any]:
            state, following = rotor(m, turn, channels, shape, valid)
            return Mux(time.first, start, state), following

        total, next_total = kept(signed(16 + bits), sample.shift_left(bits))
        if window == 1:
            m.d.comb += next_total.eq(sample)
        else:
            opening, next_opening = kept(signed(16), sample)
            depth = window * channels
            oldest, newest = rotor(m, counter(m, depth, valid), depth, signed(16), valid)
            leaving = Mux(time.value < window, opening, oldest)
            m.d.comb += [next_opening.eq(opening), newest.eq(sample)]
            m.d.comb += next_total.eq(total + sample - leaving)
        excess = register(m, sample.shift_left(bits) - total, name="excess")
        limit = self._layer.threshold * window
        m.d.sync += self.o.valid.eq(delay(m, valid))
        m.d.sync += self.o.payload[0].eq(spike(excess > limit, excess < -limit))
        return m
