"""The long connection's protobuf frames, and events that come in several of them. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass, field

CONTROL, DATA = 0, 1
MAX_PARTS = 256
MAX_WAITING_BYTES = 16 * 1024 * 1024
MAX_WAITING_EVENTS = 256
PART_SECONDS = 30.0

# A field's tag is its number, shifted left by three bits, plus its wire type.
_SEQ_ID, _LOG_ID, _SERVICE, _METHOD, _HEADER, _PAYLOAD = 0x08, 0x10, 0x18, 0x20, 0x2A, 0x42
_KEY, _VALUE = 0x0A, 0x12
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class BadFrame(ValueError):
    pass


@dataclass(frozen=True, slots=True)
class Frame:
    method: int
    headers: dict[str, str]
    payload: bytes
    # All its fields but the payload, as they came. An ack repeats them.
    envelope: bytes


def decode(data: bytes) -> Frame:
    method, headers, payload, envelope = None, {}, b"", data
    try:
        for tag, value, start, end in _fields(data):
            if isinstance(value, int):
                method = value if tag == _METHOD else method
            elif tag == _HEADER:
                key, text = _read_header(value)
                headers[key] = text
            elif tag == _PAYLOAD:
                payload, envelope = value, data[:start] + data[end:]
    except (IndexError, KeyError, UnicodeDecodeError):
        raise BadFrame("it is not protobuf") from None
    if method is None:
        raise BadFrame("it has no method")
    return Frame(method, headers, payload, envelope)


def ping(service: int) -> bytes:
    numbers = bytes([_SEQ_ID, 0, _LOG_ID, 0, _SERVICE]) + _varint(service) + bytes([_METHOD, CONTROL])
    return numbers + _header("type", "ping")


def ack(frame: Frame, payload: bytes, milliseconds: int) -> bytes:
    return frame.envelope + _header("biz_rt", str(milliseconds)) + _sized(_PAYLOAD, payload)


@dataclass(slots=True)
class _Partial:
    parts: dict[int, bytes] = field(default_factory=dict)
    size: int = 0
    heard_at: float = 0.0


class Assembler:
    """Joins bytes and not text, since parts come in any order and may split a character."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[str, int], _Partial] = {}

    def add(self, frame: Frame, now: float) -> bytes | None:
        """The whole payload, once this frame completes it."""
        if frame.headers.get("sum", "1") == "1":
            return frame.payload
        try:
            total, index = int(frame.headers["sum"]), int(frame.headers["seq"])
            key = frame.headers["message_id"], total
        except (KeyError, ValueError):
            raise BadFrame("its part is not numbered") from None
        if not 0 <= index < total <= MAX_PARTS:
            raise BadFrame("its part number is out of range")
        self._forget_stale(now)
        partial = self._waiting.pop(key, None) or _Partial()
        partial.parts[index] = frame.payload
        partial.size, partial.heard_at = sum(map(len, partial.parts.values())), now
        if len(partial.parts) == total:
            return b"".join(partial.parts[index] for index in range(total))
        self._waiting[key] = partial
        return None

    def _forget_stale(self, now: float) -> None:
        """What is forgotten was never acknowledged, so it comes again."""
        size = sum(partial.size for partial in self._waiting.values())
        for key, oldest in list(self._waiting.items()):
            is_full = size > MAX_WAITING_BYTES or len(self._waiting) > MAX_WAITING_EVENTS
            if not is_full and now - oldest.heard_at < PART_SECONDS:
                return
            size -= self._waiting.pop(key).size


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes, int, int]]:
    """Each field's tag, value, start and end."""
    end = 0
    while (start := end) < len(data):
        tag, at = _read_varint(data, start)
        if tag & 7 == _VARINT:
            number, end = _read_varint(data, at)
            yield tag, number, start, end
            continue
        size, at = _read_varint(data, at) if tag & 7 == _SIZED else (_FIXED_SIZES[tag & 7], at)
        if (end := at + size) > len(data):
            raise BadFrame("it is cut short")
        yield tag, data[at:end], start, end


def _read_header(data: bytes) -> tuple[str, str]:
    # Nearly every header is a short key and then a short value, which can be sliced out.
    cut = data[1] + 2
    size = len(data) - cut - 2
    if size >= 0 and len(data) < 128 and (data[0], data[cut], data[cut + 1]) == (_KEY, _VALUE, size):
        return data[2:cut].decode(), data[cut + 2 :].decode()
    found = {tag: value for tag, value, _, _ in _fields(data) if isinstance(value, bytes)}
    return found[_KEY].decode(), found[_VALUE].decode()


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at] < 0x80:
        return data[at], at + 1
    number = 0
    for index, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, at + index + 1
    raise BadFrame("a number has no end")


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _sized(tag: int, value: bytes) -> bytes:
    return bytes([tag]) + _varint(len(value)) + value


def _header(key: str, value: str) -> bytes:
    return _sized(_HEADER, _sized(_KEY, key.encode()) + _sized(_VALUE, value.encode()))
