"""Constant tables, in block RAM or in logic."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from amaranth import Cat, Const, Instance, Module, Shape, Signal
from amaranth.lib import data
from amaranth.lib.memory import Memory
from numpy.typing import ArrayLike

from tritree.gateware.core import Target
from tritree.gateware.ternary.memories import LUT_DEPTH, bit_matrix, distinct_columns, rom_style
from tritree.model.formats import Ints


class Rewritable(ABC):
    """Given in place of a target, it supplies each table from RAM."""

    shifts: range  # Those that a neuron must be able to choose from.

    @abstractmethod
    def read(self, m: Module, address: Any, enable: Any) -> list[Any]:
        """The fields of a row: a cycle later, or at once if ``enable`` is None."""


Home: TypeAlias = Target | Rewritable


def table(
    m: Module, rows: Ints, shape: Shape, address: Any, target: Home, *, enable: Any = 1
) -> list[Any]:
    """The fields of row ``address``, one cycle later. They hold still while ``enable`` is low."""
    if isinstance(target, Rewritable):
        return target.read(m, address, enable)
    if len(rows) == 1:
        return [Const(int(field), shape) for field in rows[0]]
    bits = bit_matrix(rows, shape.width)
    if rom_style(bits) == "block":
        reader = _memory(m, bits, "block").read_port()
        m.d.comb += [reader.addr.eq(address), reader.en.eq(enable)]
        word = reader.data
    else:
        word = Signal(bits.shape[1], reset_less=True, name="row")
        in_logic = _logic(m, bits, address, target)
        with m.If(enable):
            m.d.sync += word.eq(in_logic)
    return list(data.View(data.ArrayLayout(shape, rows.shape[1]), word))


def lookup(m: Module, entries: ArrayLike, shape: Shape, address: Any, target: Home) -> Any:
    """``entries[address]`` in the same cycle."""
    if isinstance(target, Rewritable):
        return target.read(m, address, None)[0]
    column = np.reshape(entries, (-1, 1))
    if np.ptp(column) == 0:
        return Const(int(column[0, 0]), shape)
    word = _logic(m, bit_matrix(column, shape.width), address, target)
    return word.as_signed() if shape.signed else word


def _logic(m: Module, bits: Ints, address: Any, target: Target) -> Any:
    """Yosys spends about four LUTs on what one can hold, so for the 7 series we place them."""
    word = Signal(bits.shape[1], name="entry")
    if target != "xc7" or len(bits) <= 8:
        reader = _memory(m, bits, "logic").read_port(domain="comb")
        m.d.comb += [reader.addr.eq(address), word.eq(reader.data)]
        return word
    pins = {f"i_I{pin}": bit for pin, bit in enumerate(address[:6])}
    columns, places = distinct_columns(bits)
    made = []
    for column in columns:
        if column.min() == column.max():
            made.append(Const(int(column[0]), 1))
            continue
        banks = Signal(-(-len(column) // LUT_DEPTH), name="banks")
        for at, bank in enumerate(banks):
            truth = Const(_number(column[at * LUT_DEPTH :][:LUT_DEPTH]), 1 << len(pins))
            m.submodules += Instance(f"LUT{len(pins)}", p_INIT=truth, o_O=bank, **pins)
        made.append(banks.bit_select(address[6:], 1) if len(banks) > 1 else banks)
    m.d.comb += word.eq(Cat(made[place] for place in places))
    return word


def _memory(m: Module, bits: Ints, style: str) -> Any:
    words = [_number(row) for row in bits]
    memory = Memory(shape=bits.shape[1], depth=len(bits), init=words, attrs={"rom_style": style})
    m.submodules += memory
    return memory


def _number(bits: Ints) -> int:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")
