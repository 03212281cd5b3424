"""A file that may be larger than memory, as pieces that are each a table of their own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from toolkit.tables.contents import Contents

PIECE_BYTES = 2**24
_LINES_TRIED = 1_000


@dataclass(frozen=True)
class Piece:
    """Some of a file's rows. Text has the file's own header above them."""

    name: str
    data: bytes | Contents
    header_lines: int = 0
    lines_left_out: int = 0

    def line_number(self, in_piece: int) -> int:
        return in_piece + self.lines_left_out * (in_piece > self.header_lines)


def text_pieces(file: BinaryIO) -> Iterator[bytes]:
    """Cut text after a whole row that has a digit, and so could not be taken for a footer."""
    while piece := file.read(PIECE_BYTES):
        lines = [piece, file.readline()]
        is_quoted, has_digit = sum(each.count(b'"') for each in lines) % 2, False
        while len(lines) < _LINES_TRIED and (line := file.readline()):
            lines.append(line)
            is_quoted ^= line.count(b'"') % 2
            has_digit |= any(digit in line for digit in b"0123456789")
            if has_digit and not is_quoted:
                break
        yield b"".join(lines)
