"""Xilinx ``.bit`` files, and the ``.bin`` that Linux's FPGA manager takes on a Zynq."""

import struct

import numpy as np

from tritree.model.errors import TritreeError

_MAGIC = bytes.fromhex("00090ff00ff00ff00ff0000001")


def configuration(bit: bytes) -> bytes:
    """What goes to the FPGA: the file without its header of names and dates."""
    try:
        at = len(_MAGIC)
        while bit[at : at + 1] != b"e":
            at += 3 + struct.unpack_from(">H", bit, at + 1)[0]
        (length,) = struct.unpack_from(">I", bit, at + 1)
    except struct.error:
        length = -1
    if not bit.startswith(_MAGIC) or length != len(bit) - at - 5 or length % 4:
        raise TritreeError("the toolchain wrote something that is not a whole .bit file")
    return bit[at + 5 :]


def to_bin(bit: bytes) -> bytes:
    return np.frombuffer(configuration(bit), ">u4").astype("<u4").tobytes()
