"""The way in: frames of the right length, at the pace of the first buffer."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tritree.gateware.ternary.parts import counter, link, register
from tritree.model.formats import Format


class Framer(wiring.Component):
    """Passes a sample on (``take``) in each cycle that ``may`` allows, one cycle later.

    A frame that ends early is padded with zeros, and the rest of a long one is dropped. An
    ``endless`` stream has no frames, and ``last`` means nothing.
    """

    latency = 1

    def __init__(self, beats: stream.Signature, source: Format, *, endless: bool) -> None:
        self._source, self._endless = source, endless
        ports = {"i": In(beats), "o": Out(link(source, 1)), "may": In(1), "take": Out(1)}
        super().__init__(ports)

    def elaborate(self, platform: object) -> Module:
        m, beat = Module(), self.i.payload
        padding, dropping = Signal(), Signal()
        m.d.comb += self.i.ready.eq(dropping | self.may & ~padding)
        m.d.comb += self.take.eq(self.may & ~dropping & (padding | self.i.valid))
        m.d.comb += self.o.payload[0].eq(register(m, Mux(padding, 0, beat.data), name="sample"))
        m.d.sync += self.o.valid.eq(self.take)
        if not self._endless:
            full, ended = counter(m, self._source.size, self.take).last, padding | beat.last
            with m.If(self.take):
                m.d.sync += [padding.eq(ended & ~full), dropping.eq(full & ~ended)]
            with m.Elif(self.i.valid & beat.last):
                m.d.sync += dropping.eq(0)
        return m
