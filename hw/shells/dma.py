"""Frames from the processor's memory and results back to it, over a 64-bit HP port."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tritree.hw.host.registers import DMA_ALIGNMENT, DMA_COUNT_BITS
from tritree.hw.shells.axi3 import FAST_PORT, INCR
from tritree.hw.shells.words import WordStream

_BURST_WORDS = DMA_ALIGNMENT // 4
_BURSTS_IN_FLIGHT = 4
_BUFFERABLE = 0b0011


class Dma(wiring.Component):
    """Reads one word a cycle in whole bursts, and writes each result word by itself.

    The ``set_`` strobes load ``value`` into a register, unless ``busy``. After ``stop``, accesses
    that have begun are finished, since AXI cannot cancel them, and their data is dropped.
    """

    def __init__(self) -> None:
        strobes = ("set_source", "set_target", "set_input_words", "set_result_words")
        super().__init__(
            {
                "axi": Out(FAST_PORT),
                "frames": Out(WordStream),
                "results": In(WordStream),
                "value": In(32),
                **dict.fromkeys((*strobes, "start", "stop"), In(1)),
                "busy": Out(1),
                "error": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axi = self.axi
        source, target = Signal(range(2**32 // DMA_ALIGNMENT)), Signal(30)
        # The words still to ask for, to pass on, and to write. The first may end below zero.
        unasked = Signal(range(-_BURST_WORDS, 2**DMA_COUNT_BITS))
        unread, unwritten = Signal(DMA_COUNT_BITS), Signal(DMA_COUNT_BITS)
        running, writing = Signal(), Signal()
        in_flight = Signal(range(_BURSTS_IN_FLIGHT + 1))
        pair, halves = Signal(64, reset_less=True), Signal(2)

        for size, burst, cache in (
            (axi.arsize, axi.arburst, axi.arcache),
            (axi.awsize, axi.awburst, axi.awcache),
        ):
            m.d.comb += [size.eq(3), burst.eq(INCR), cache.eq(_BUFFERABLE)]

        m.d.comb += [axi.araddr.eq(source.shift_left(32 - len(source))), axi.arlen.eq(15)]
        asked, answered = axi.arvalid & axi.arready, axi.rvalid & axi.rready & axi.rlast
        m.d.sync += in_flight.eq(in_flight + asked - answered)
        with m.If(asked):
            m.d.sync += [
                axi.arvalid.eq(0),
                source.eq(source + 1),
                unasked.eq(unasked - _BURST_WORDS),
            ]
        with m.Elif(running & (unasked > 0) & (in_flight != _BURSTS_IN_FLIGHT)):
            m.d.sync += axi.arvalid.eq(1)

        wanted = running & (unread != 0)
        moved = self.frames.ready | ~wanted
        m.d.comb += [
            self.frames.valid.eq(halves[0] & wanted),
            self.frames.payload.eq(pair),
            axi.rready.eq(~halves[0] | (~halves[1] & moved)),
        ]
        with m.If(axi.rready):
            m.d.sync += [pair.eq(axi.rdata), halves.eq(axi.rvalid.replicate(2))]
        with m.Elif(moved):
            m.d.sync += [pair[:32].eq(pair[32:]), halves.eq(1)]
        with m.If(self.frames.valid & self.frames.ready):
            m.d.sync += unread.eq(unread - 1)

        word = Signal(32, reset_less=True)
        m.d.comb += [
            self.results.ready.eq(running & ~writing & (unwritten != 0)),
            axi.awaddr.eq(target[1:].shift_left(3)),
            axi.wdata.eq(Cat(word, word)),
            axi.wstrb.eq(Mux(target[0], 0xF0, 0x0F)),
            axi.wlast.eq(1),
            axi.bready.eq(1),
        ]
        for valid, ready in ((axi.awvalid, axi.awready), (axi.wvalid, axi.wready)):
            with m.If(ready):
                m.d.sync += valid.eq(0)
        with m.If(self.results.valid & self.results.ready):
            m.d.sync += [word.eq(self.results.payload), unwritten.eq(unwritten - 1)]
            m.d.sync += [writing.eq(1), axi.awvalid.eq(1), axi.wvalid.eq(1)]
        with m.If(axi.bvalid):
            m.d.sync += [writing.eq(0), target.eq(target + 1)]

        failed = (axi.rvalid & axi.rresp[1]) | (axi.bvalid & axi.bresp[1])
        m.d.sync += self.error.eq(failed & running)
        m.d.comb += self.busy.eq(running | writing | axi.arvalid | (in_flight != 0) | halves[0])
        with m.If(self.stop | ((unread == 0) & (unwritten == 0) & ~writing & (in_flight == 0))):
            m.d.sync += running.eq(0)
        with m.If(~self.busy):
            with m.If(self.set_source):
                m.d.sync += source.eq(self.value[-len(source) :])
            with m.If(self.set_target):
                m.d.sync += target.eq(self.value[2:])
            with m.If(self.set_input_words):
                m.d.sync += [unread.eq(self.value), unasked.eq(self.value[:DMA_COUNT_BITS])]
            with m.If(self.set_result_words):
                m.d.sync += unwritten.eq(self.value)
            with m.If(self.start & ~self.stop):
                m.d.sync += running.eq(1)
        return m
