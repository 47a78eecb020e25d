"""Reading and writing the logs of an offline W&B run."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record as Record  # type: ignore[attr-defined]

from deepphasecut.report.charts import AXIS

_BLOCK, _HEADER = 32768, 7
_MAGIC = b":W&B\xe1\xbe\x00"
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_TAIL = 8
"""Blocks, which hold hundreds of records."""


def records(log: Path, first_block: int = 0) -> Iterator[Record]:
    """Yield a .wandb file's records, up to any damage. They are protobuf, framed as in a LevelDB log."""
    with log.open("rb") as file:
        file.seek(first_block * _BLOCK)
        position, pieces = 0 if first_block else len(_MAGIC), list[bytes]()
        while block := file.read(_BLOCK):
            while position + _HEADER <= len(block):
                checksum, length, kind = struct.unpack_from("<IHB", block, position)
                start, position = position + _HEADER, position + _HEADER + length
                if zlib.crc32(block[start - 1 : position]) != checksum:
                    return
                if kind in (_WHOLE, _FIRST):
                    pieces = [block[start:position]]
                elif pieces:
                    pieces.append(block[start:position])
                if kind in (_WHOLE, _LAST) and pieces:
                    yield Record.FromString(b"".join(pieces))
                    pieces = []
            position = 0


def write_records(log: Path, written: Iterable[Record]) -> None:
    """Write a .wandb file. A record is cut into pieces where it would cross the end of a block."""
    with log.open("wb") as file:
        file.write(_MAGIC)
        for record in written:
            rest, first = record.SerializeToString(), True
            while rest:
                if (padding := -file.tell() % _BLOCK) < _HEADER:
                    file.write(bytes(padding))
                room = _BLOCK - file.tell() % _BLOCK - _HEADER
                piece, rest = rest[:room], rest[room:]
                kind = (_FIRST if rest else _WHOLE) if first else (_MIDDLE if rest else _LAST)
                file.write(struct.pack("<IHB", zlib.crc32(bytes([kind]) + piece), len(piece), kind) + piece)
                first = False


def last_batch(home: Path) -> int:
    """Return the last batch in the logs under `home`. A killed job loses what it had not yet written."""
    batches = [
        int(item.value_json)
        for log in home.glob("offline-run-*/*.wandb")
        for record in records(log, max(0, log.stat().st_size // _BLOCK - _TAIL))
        for item in record.history.item
        if AXIS in (item.key, *item.nested_key)
    ]
    return max(batches, default=0)
