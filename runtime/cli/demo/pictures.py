"""Screenshots for the demo: real PNG files, so that a real model can read them."""

import struct
import zlib
from collections.abc import Sequence

HEIGHT, BAR, GAP = 200, 30, 10
_PAPER = b"\xfa\xfa\xfa"


def bar_chart(percentages: Sequence[int], colour: str) -> bytes:
    ink = bytes.fromhex(colour)
    rows = b"".join(
        b"\0"  # The row's filter: none.
        + b"".join(_PAPER * GAP + (ink if bar * HEIGHT > 100 * y else _PAPER) * BAR for bar in percentages)
        for y in reversed(range(HEIGHT))
    )
    header = struct.pack(">IIBBBBB", len(percentages) * (GAP + BAR), HEIGHT, 8, 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
