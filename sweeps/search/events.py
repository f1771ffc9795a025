"""Scalars in TensorBoard's file format. The libraries that write it load TensorFlow or PyTorch, which is slow."""

import struct
import time
from collections.abc import Mapping
from functools import reduce

import numpy as np

_CASTAGNOLI = 0x82F63B78
_CRC_TABLE = [reduce(lambda crc, _: crc >> 1 ^ _CASTAGNOLI * (crc & 1), range(8), byte) for byte in range(256)]


def file_header() -> bytes:
    return _record(_field(3, b"brain.Event:2"))


def scalars_record(step: int, scalars: Mapping[str, float]) -> bytes:
    """An `Event` message: field 2 is its step, and 5 a summary of values, each a tag (1) and a float32 (2)."""
    with np.errstate(over="ignore"):
        values = [_field(1, tag.encode()) + b"\x15" + np.array(x, "<f4").tobytes() for tag, x in scalars.items()]
    return _record(b"\x10" + _varint(step) + _field(5, b"".join(_field(1, value) for value in values)))


def _record(fields: bytes) -> bytes:
    """A TFRecord: the event's length and the event, each with its checksum. Field 1 is the wall time."""
    event = b"\x09" + struct.pack("<d", time.time()) + fields
    return b"".join(part + _masked_crc32c(part) for part in (struct.pack("<Q", len(event)), event))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _masked_crc32c(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
