"""The shell's end of the packet protocol that ``hw.host.packets`` describes."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.crc.catalog import CRC32_ETHERNET
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tritree.hw.host.packets import END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE, HEADER_BITS, MAX_WORDS
from tritree.hw.shells.bus import RegisterBus
from tritree.hw.shells.serial import ByteArrivals, ByteStream

_Header = data.StructLayout(HEADER_BITS)
_PacketWords = stream.Signature(data.StructLayout({"word": 32, "last": 1}))


class PacketReceiver(wiring.Component):
    """Stores a packet, and pulses ``good`` if its length and checksum are right.

    A packet that overlaps ``hold`` is dropped. ``word`` is data word ``index`` of the cycle before.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(ByteArrivals),
                "hold": In(1),
                "good": Out(1),
                "header": Out(_Header),
                "index": In(range(MAX_WORDS)),
                "word": Out(32),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ETHERNET(data_width=8).create()
        m.submodules.words = memory = Memory(shape=32, depth=MAX_WORDS, init=[])
        store, fetch = memory.write_port(), memory.read_port()
        m.d.comb += [fetch.addr.eq(self.index), self.word.eq(fetch.data)]

        byte, header = self.i.payload, self.header
        escaped, ended = Signal(), Signal()
        m.d.sync += [crc.valid.eq(0), ended.eq(self.i.valid & (byte == END))]
        with m.If(self.i.valid):
            plain = Mux(escaped, Mux(byte == ESCAPED_END, END, ESCAPE), byte)
            m.d.sync += [escaped.eq(byte == ESCAPE), crc.data.eq(plain)]
            m.d.sync += crc.valid.eq((byte != END) & (byte != ESCAPE) & ~self.hold)

        # Counts bytes from -4, so that the header comes before data word 0.
        position = Signal(range(-4, 8 * MAX_WORDS), init=-4)
        earlier = Signal(24, reset_less=True)
        m.d.comb += [store.addr.eq(position[2:]), store.data.eq(Cat(earlier, crc.data))]
        with m.If(crc.valid & (position != 8 * MAX_WORDS - 1)):
            m.d.sync += [position.eq(position + 1), earlier.eq(store.data[8:])]
            with m.If(position == -1):
                m.d.sync += header.eq(store.data)
            with m.Elif((position[:2] == 3) & (position < 4 * MAX_WORDS)):
                m.d.comb += store.en.eq(1)

        complete = position == 4 * (Mux(header.write, header.count, 0) + 1)
        sensible = (header.count != 0) & (header.count <= MAX_WORDS)
        m.d.sync += self.good.eq(ended & crc.match_detected & complete & sensible & ~self.hold)
        m.d.comb += crc.start.eq(ended | self.hold)
        with m.If(crc.start):
            m.d.sync += position.eq(position.init)
        return m


class PacketSender(wiring.Component):
    """Frames words as a packet, with their checksum."""

    def __init__(self) -> None:
        super().__init__({"i": In(_PacketWords), "o": Out(ByteStream)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ETHERNET(data_width=8).create()
        word, sent = Signal(32, reset_less=True), Signal(2)
        last, closing, escaped = Signal(), Signal(), Signal()
        byte = word[:8]
        special = (byte == END) | (byte == ESCAPE)
        m.d.comb += crc.data.eq(byte)

        with m.FSM():
            with m.State("OPEN"):
                m.d.comb += [self.o.valid.eq(self.i.valid), self.o.payload.eq(END), crc.start.eq(1)]
                m.d.sync += [last.eq(0), closing.eq(0)]
                with m.If(self.o.valid & self.o.ready):
                    m.next = "LOAD"
            with m.State("LOAD"):
                m.d.comb += self.i.ready.eq(~last)
                with m.If(closing):
                    m.next = "CLOSE"
                with m.Elif(last):
                    m.d.sync += [word.eq(crc.crc), closing.eq(1)]
                    m.next = "SEND"
                with m.Elif(self.i.valid):
                    m.d.sync += [word.eq(self.i.payload.word), last.eq(self.i.payload.last)]
                    m.next = "SEND"
            with m.State("SEND"):
                code = Mux(escaped, Mux(byte == END, ESCAPED_END, ESCAPED_ESCAPE), ESCAPE)
                m.d.comb += [self.o.valid.eq(1), self.o.payload.eq(Mux(special, code, byte))]
                with m.If(self.o.ready & special & ~escaped):
                    m.d.sync += escaped.eq(1)
                with m.Elif(self.o.ready):
                    m.d.comb += crc.valid.eq(1)
                    m.d.sync += [escaped.eq(0), word.eq(word >> 8), sent.eq(sent + 1)]
                    with m.If(sent == 3):
                        m.next = "LOAD"
            with m.State("CLOSE"):
                m.d.comb += [self.o.valid.eq(1), self.o.payload.eq(END)]
                with m.If(self.o.ready):
                    m.next = "OPEN"
        return m


class PacketBridge(wiring.Component):
    """Carries out each good request once, and keeps its answer in case it is asked again."""

    def __init__(self) -> None:
        super().__init__({"i": In(ByteArrivals), "o": Out(ByteStream), "bus": Out(RegisterBus)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.receiver = receiver = PacketReceiver()
        m.submodules.sender = sender = PacketSender()
        m.submodules.answer = memory = Memory(shape=32, depth=MAX_WORDS, init=[])
        wiring.connect(m, wiring.flipped(self.i), receiver.i)
        wiring.connect(m, sender.o, wiring.flipped(self.o))
        store, fetch = memory.write_port(), memory.read_port()

        bus, reply = self.bus, sender.i
        header, index = Signal(_Header), Signal(range(MAX_WORDS))
        at_end = index == header.count - 1
        m.d.comb += [each.eq(index) for each in (receiver.index, store.addr, fetch.addr)]
        m.d.comb += [store.data.eq(bus.r_data), receiver.hold.eq(1)]
        m.d.sync += bus.w_data.eq(receiver.word)

        def advance(again: str, done: str) -> None:
            m.d.sync += index.eq(Mux(at_end, 0, index + 1))
            with m.If(at_end):
                m.next = done
            with m.Else():
                m.next = again

        with m.FSM():
            with m.State("LISTEN"):
                m.d.comb += receiver.hold.eq(0)
                with m.If(receiver.good & (receiver.header == header)):
                    m.next = "ECHO"
                with m.Elif(receiver.good):
                    m.d.sync += [
                        header.eq(receiver.header),
                        bus.address.eq(receiver.header.address),
                    ]
                    m.next = "FETCH"
            with m.State("FETCH"):
                m.next = "PREPARE"
            with m.State("PREPARE"):
                m.next = "ACCESS"
            with m.State("ACCESS"):
                m.d.comb += [bus.write.eq(header.write), bus.read.eq(~header.write)]
                m.next = "KEEP"
            with m.State("KEEP"):
                m.d.comb += store.en.eq(1)
                m.d.sync += bus.address.eq(bus.address + 1)
                advance("FETCH", "ECHO")
            with m.State("ECHO"):
                m.d.comb += [reply.valid.eq(1), reply.payload.eq(Cat(header, header.write))]
                with m.If(reply.ready & header.write):
                    m.next = "LISTEN"
                with m.Elif(reply.ready):
                    m.next = "RECALL"
            with m.State("RECALL"):
                m.next = "ANSWER"
            with m.State("ANSWER"):
                m.d.comb += [reply.valid.eq(1), reply.payload.eq(Cat(fetch.data, at_end))]
                with m.If(reply.ready):
                    advance("RECALL", "LISTEN")
        return m
