"""Reads and rewrites the blocks of run files, as docs/run-format.md specifies them."""

import io
import struct
from dataclasses import dataclass, replace

import xxhash
import zstandard

FILE_HEADER_SIZE = 16
BLOCK_HEADER = struct.Struct("<4sBBHIIqqI")
MARKER = b"\xb7SWB"
INTERVAL, POINTS = 2, 4
# A column is named by its table's id and its place there.
HOST, DETAIL_BYTES = (1, 2), (2, 4)


@dataclass(frozen=True)
class Block:
    kind: int
    level: int
    begin_ns: int
    end_ns: int
    payload: bytes

    def encode(self):
        stored = zstandard.compress(self.payload, 19)
        sizes = len(stored), len(self.payload)
        header = BLOCK_HEADER.pack(MARKER, self.kind, self.level, 0, *sizes, self.begin_ns, self.end_ns, _check(stored))
        return header + struct.pack("<I", _check(header)) + stored


def blocks_of(path):
    file = io.BytesIO(path.read_bytes()[FILE_HEADER_SIZE:])
    while header := file.read(BLOCK_HEADER.size + 4):
        marker, kind, level, _, stored_size, size, begin_ns, end_ns, _ = BLOCK_HEADER.unpack_from(header)
        assert marker == MARKER, f"{path} is damaged"
        yield Block(kind, level, begin_ns, end_ns, zstandard.decompress(file.read(stored_size), size))


def anonymized(path, rewrite, host, detail_bytes=None):
    """Returns the file's bytes with the host's name set and every string passed through `rewrite`.

    A summary notes the size of its detail files, which rewriting changes; `detail_bytes` is their new size.
    """

    def rewrite_column(place, rows, column):
        if place == HOST:
            return _sized(host)
        if place == DETAIL_BYTES and column != _varint(0):
            return _varint(1) + _varint(2 * detail_bytes)
        return _rewrite_strings(column, rows, rewrite) if rewrite(column) != column else column

    def rewrite_block(block):
        source, payload = io.BytesIO(block.payload), b""
        while source.tell() < len(block.payload):
            table, rows, columns = (_read_varint(source) for _ in range(3))
            payload += _varint(table) + _varint(rows) + _varint(columns)
            for index in range(columns):
                payload += _sized(rewrite_column((table, index), rows, _read_sized(source)))
        return replace(block, payload=payload)

    return path.read_bytes()[:FILE_HEADER_SIZE] + b"".join(rewrite_block(each).encode() for each in blocks_of(path))


def _rewrite_strings(column, rows, rewrite):
    """A file does not say whether a column holds strings or lists of them, but only one reading fits its size."""
    for is_list in (False, True):
        source, cells = io.BytesIO(column), b""
        try:
            for _ in range(rows):
                count = _read_varint(source) if is_list else 1
                cells += _varint(count) if is_list else b""
                cells += b"".join(_sized(rewrite(_read_sized(source))) for _ in range(count))
        except EOFError:
            continue
        if source.tell() == len(column):
            return cells
    raise ValueError(f"a path is in a column that does not hold strings: {column!r}")


def _check(data):
    return xxhash.xxh3_64_intdigest(data) & 0xFFFFFFFF


def _varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _sized(data):
    return _varint(len(data)) + data


def _read(source, size):
    if len(data := source.read(size)) < size:
        raise EOFError
    return data


def _read_varint(source):
    (byte,) = _read(source, 1)
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(source) << 7


def _read_sized(source):
    return _read(source, _read_varint(source))
