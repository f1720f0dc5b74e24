"""Cores and dumps taken apart and put together again, with none of the code under test."""

from __future__ import annotations

import struct
import subprocess
from dataclasses import dataclass

PAGE = 4096
LOAD, NOTE = 1, 4
WRITABLE, READABLE = 2, 4
FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT_HEADER = struct.Struct("<IIQQQQQQ")

# A dump's notes: see doc/contributing/formats.md.
OWNER = b"HEAPSCOPE\0"
PROCESS, MAPPING, MODULE, THREAD, RESIDENT, CHILD, GPU, ATTACHMENT, WARNING = range(0x48530002, 0x4853000B)


def decompress(path):
    return subprocess.run(["zstd", "-dc", path], capture_output=True, check=True).stdout


def padded(content, unit=4):
    return content + bytes(-len(content) % unit)


def fields(*values):
    """The content of a dump's note: numbers as words, and bytes after their length."""
    return b"".join(
        struct.pack("<Q", len(value)) + value
        if isinstance(value, bytes)
        else struct.pack("<Q", value % 2**64)
        for value in values
    )


@dataclass
class Note:
    type: int
    content: bytes
    owner: bytes = OWNER

    def __bytes__(self):
        header = struct.pack("<III", len(self.owner), len(self.content), self.type)
        return header + padded(self.owner) + padded(self.content)


def attachment(name, content):
    return Note(ATTACHMENT, fields(name.encode(), content))


def warning(message):
    return Note(WARNING, fields(message.encode(), 1))


@dataclass
class Segment:
    address: int
    size: int
    content: bytes
    flags: int = READABLE

    def part(self, page):
        """One of its pages, counted as in a list."""
        start = range(0, len(self.content), PAGE)[page]
        return Segment(self.address + start, PAGE, self.content[start : start + PAGE], self.flags)


def parse_notes(content):
    at = 0
    while at < len(content):
        owner_size, size, kind = struct.unpack_from("<III", content, at)
        owner = content[at + 12 : at + 12 + owner_size]
        at += 12 + len(padded(owner))
        yield Note(kind, content[at : at + size], owner)
        at += size + -size % 4


@dataclass
class Core:
    machine: int
    notes: list[Note]
    segments: list[Segment]

    @classmethod
    def load(cls, dump):
        return cls.parse(decompress(dump))

    @classmethod
    def parse(cls, image):
        _, _, machine, _, _, table, _, _, _, entry_size, count, *_ = FILE_HEADER.unpack_from(image)
        core = cls(machine, [], [])
        for at in range(table, table + count * entry_size, entry_size):
            kind, flags, offset, address, _, stored, size, _ = SEGMENT_HEADER.unpack_from(image, at)
            if kind == NOTE:
                core.notes += parse_notes(image[offset : offset + stored])
            elif kind == LOAD:
                core.segments.append(Segment(address, size, image[offset : offset + stored], flags))
        return core

    def __bytes__(self):
        count = 1 + len(self.segments)
        sizes = (FILE_HEADER.size, SEGMENT_HEADER.size, count, 0, 0, 0)
        headers = [FILE_HEADER.pack(b"\x7fELF\2\1\1", 4, self.machine, 1, 0, FILE_HEADER.size, 0, 0, *sizes)]
        offset = FILE_HEADER.size + count * SEGMENT_HEADER.size
        notes = b"".join(map(bytes, self.notes))
        headers.append(SEGMENT_HEADER.pack(NOTE, 0, offset, 0, 0, len(notes), 0, 4))
        offset += len(notes)
        for part in self.segments:
            stored = len(part.content)
            headers.append(
                SEGMENT_HEADER.pack(LOAD, part.flags, offset, part.address, 0, stored, part.size, PAGE)
            )
            offset += stored
        return b"".join([*headers, notes, *(part.content for part in self.segments)])
