"""LUTs and carry chains in Amaranth, as 7-series primitives or as plain logic."""

from collections.abc import Callable, Sequence

from amaranth import Cat, Const, Instance, Module, Signal, Value

from tritree.gateware.trees.function import ONE, Function, Net
from tritree.gateware.trees.packing import SHARED_PINS

CARRY4_DIGITS = 4
Reader = Callable[[Net], Value]


class GenericCells:
    """Logic that any synthesis tool maps for itself."""

    def __init__(self, m: Module) -> None:
        self._m = m

    def site(self, functions: Sequence[Function], read: Reader) -> list[Value]:
        """The results of one function, or of two that fit one LUT."""
        results: list[Value] = []
        for inputs, table in functions:
            results.append(result := Signal(name=""))
            entries = Const(table, 1 << len(inputs))
            self._m.d.comb += result.eq(entries.bit_select(Cat(map(read, inputs)), 1))
        return results

    def carry_chain(self, selects: Value, generates: Value, carry: Value) -> Value:
        """The sum of the digits and ``carry``, one bit wider than the chain."""
        total = Signal(len(selects) + 1, name="")
        self._m.d.comb += total.eq((selects | generates) + (~selects & generates) + carry)
        return total


class Xc7Cells(GenericCells):
    """Primitives, which synthesis leaves as they are: the area is known before it runs."""

    def site(self, functions: Sequence[Function], read: Reader) -> list[Value]:
        results = [Signal(name="") for _ in functions]
        first, *others = functions
        if not others:
            kind, inputs, table = f"LUT{len(first.inputs)}", first.inputs, first.table
            outputs = [("o", "O", results[0])]
        else:
            kind, inputs, table = "LUT6_2", *_dual(first, *others)
            outputs = [("o", "O6", results[0]), ("o", "O5", results[1])]
        pins = [("i", f"I{pin}", read(net)) for pin, net in enumerate(inputs)]
        init = ("p", "INIT", Const(table, 1 << len(inputs)))
        self._m.submodules += Instance(kind, init, *pins, *outputs)
        return list(results)

    def carry_chain(self, selects: Value, generates: Value, carry: Value) -> Value:
        sums, first, cascade = [], carry, Value.cast(Const(0, 1))
        for low in range(0, len(selects), CARRY4_DIGITS):
            digits = selects[low : low + CARRY4_DIGITS]
            padding = Const(0, CARRY4_DIGITS - len(digits))
            bits, carries = Signal(CARRY4_DIGITS, name=""), Signal(CARRY4_DIGITS, name="")
            self._m.submodules += Instance(
                "CARRY4",
                i_CYINIT=first,
                i_CI=cascade,
                i_S=Cat(digits, padding),
                i_DI=Cat(generates[low : low + CARRY4_DIGITS], padding),
                o_O=bits,
                o_CO=carries,
            )
            sums.append(bits[: len(digits)])
            first, cascade = Const(0, 1), carries[len(digits) - 1]
        return Cat(*sums, cascade)


def _dual(o6: Function, o5: Function) -> Function:
    """The pins and table of a LUT6_2, whose O5 is the half of the table where I5 is low."""
    if len(o6.inputs) > SHARED_PINS:
        (top,) = set(o6.inputs) - set(o5.inputs)
        return o6.over([*o5.inputs, top])
    nets = list(dict.fromkeys(o6.inputs + o5.inputs))
    spare = SHARED_PINS - len(nets)
    # Spare pins are tied high, so only the last copy of each table is ever read.
    low, high = (each.over(nets).table << (32 - (32 >> spare)) for each in (o5, o6))
    return Function((*nets, *[ONE] * (spare + 1)), high << 32 | low)
