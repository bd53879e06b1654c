"""Where a memory goes, and what it costs there."""

from tritree.gateware.core import Area

# What the planner pays for a block: a little less than the XC7Z020's 380 LUTs for each.
LUTS_PER_BRAM36 = 280
# The depths and widths of half a block, and of a whole one.
_BLOCKS = (
    (0.5, ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))),
    (1.0, ((512, 72), (1024, 36), (2048, 18), (4096, 9), (8192, 4), (16384, 2), (32768, 1))),
)


def cost(area: Area) -> float:
    """One number for an area, in LUTs."""
    return area.lut + LUTS_PER_BRAM36 * area.bram36


def rom_style(depth: int, width: int) -> str:
    return "block" if cost(_in_blocks(depth, width)) < logic_rom(depth, width) else "logic"


def rom_area(depth: int, width: int) -> Area:
    if rom_style(depth, width) == "block":
        return _in_blocks(depth, width)
    return Area(lut=logic_rom(depth, width), ff=width if depth > 1 else 0)


def ring_style(depth: int, width: int) -> str:
    return "block" if cost(_in_blocks(depth, width)) < lut_ram(depth, width) else "distributed"


def ring_area(depth: int, width: int) -> Area:
    if ring_style(depth, width) == "block":
        return _in_blocks(depth, width)
    return Area(lut=lut_ram(depth, width), ff=width)


def logic_rom(depth: int, width: int) -> int:
    """A shallow table has few distinct columns, and a deep one needs a tree of LUTs."""
    if depth <= 4:
        return min(width, (0, 0, 1, 4, 10)[depth])
    return width if depth <= 64 else round(width * depth / 64 * 1.3)


def lut_ram(depth: int, width: int) -> int:
    """Four LUTs hold 32 words of 6 bits or 64 of 3, and deeper memories add a multiplexer."""
    if depth <= 32:
        return 4 * -(-width // 6)
    banks = -(-depth // 64)
    return 4 * -(-width // 3) * banks + (width * -(-banks // 3) + banks) * (banks > 1)


def _in_blocks(depth: int, width: int) -> Area:
    choices = []
    for size, shapes in _BLOCKS:
        for words, bits in shapes:
            banks = -(-depth // words)
            blocks = size * -(-banks * width // bits)
            choices.append(Area(lut=width * -(-banks // 4) * (banks > 1), bram36=blocks))
    return min(choices, key=cost)
