"""Delimited text: from bytes to rows of cells."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import charset_normalizer

from toolkit.errors import ToolkitError
from toolkit.tables import dialect
from toolkit.tables.bulk import Bulk
from toolkit.tables.contents import Contents, ReadOptions
from toolkit.tables.header import Row, is_value
from toolkit.tables.layout import arrange

Numbering = Callable[[int], int]
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
# Given every code page to choose from, the library takes some UTF-8 and Western files for others.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")
_ARFF = re.compile(r"(?:\s*%[^\r\n]*[\r\n])*\s*@relation\s", re.IGNORECASE)


def read_delimited(
    name: str, data: bytes, options: ReadOptions, every_row: bool, number: Numbering = int
) -> Contents:
    """Read CSV and its relatives. `number` gives a line of `data` its number in the file."""
    text, encoding = _decode(name, data, options.encoding)
    # Each of several joined files may bring a byte-order mark, and Windows programs that
    # translate line ends twice write CR CR LF.
    text = text.replace("\ufeff", "").replace("\r\r\n", "\n")
    if _ARFF.match(text):
        raise ToolkitError(f"{name} is an ARFF file, which is not supported. Save it as CSV.")
    sep = _SEPARATOR_NAMES.get(options.sep or "", options.sep)
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):
        sep, text = sep or declared[1], text[declared.end() :]
    if sep and (len(sep) != 1 or sep in '"\r\n'):
        raise ToolkitError(f"--sep is one character, 'tab' or 'space', not {sep!r}.")
    found = dialect.find_dialect(text, sep, options.header)
    data = text.encode()
    del text

    def read(part: bytes, number: Numbering) -> Contents:
        return arrange(name, _rows(name, part, found, number), options, found.sep, every_row)

    contents = None
    if bulk := Bulk.find(data, found):
        with suppress(ToolkitError):  # which the whole file then raises too, if it is real
            ends = read(bulk.ends, lambda line: number(bulk.line_number(line)))
            contents = bulk.joined(name, ends, number(bulk.lines_before))
    contents = contents or read(data, number)
    if found.first_line > 1 and not options.header:
        contents.notes.insert(0, f"The text above row {found.first_line} was skipped.")
    if options.encoding or encoding.startswith(("ascii", "utf")):
        return contents
    contents.notes.append(f"The text was read as {encoding}. If it looks wrong, give --encoding.")
    return replace(contents, guessed_encoding=encoding)


def is_unicode(data: bytes) -> bool:
    match = _best_match(data)
    return match is not None and match.encoding.startswith(("ascii", "utf"))


def _best_match(data: bytes) -> charset_normalizer.CharsetMatch | None:
    return charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()


def _decode(name: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding:
        try:
            return data.decode(encoding), encoding
        except (LookupError, UnicodeError) as error:
            raise ToolkitError(f"{name} cannot be read with --encoding: {error}.") from error
    match = _best_match(data)
    if match is not None and "\0" not in str(match):
        return str(match), match.encoding
    before = data.partition(b"\0")[0]
    if match is not None and b"\n" in before and not _CONTROL_BYTES.search(before):
        line = before.count(b"\n") + 1
        raise ToolkitError(f"{name}, row {line}: the text holds a NUL byte. Remove it.")
    if _CONTROL_BYTES.search(data):
        raise ToolkitError(
            f"{name} is binary, and not Excel or Parquet. Unpack it, save it as CSV, "
            "or, if it is text, give --encoding."
        )
    raise ToolkitError(
        f"{name} is text in a code page other than Unicode and Windows-1252. Name it with "
        "--encoding, such as cp1250, cp1251 or shift_jis, or save the file as UTF-8."
    )


def _rows(name: str, data: bytes, found: dialect.Dialect, number: Numbering) -> Iterator[Row]:
    unfinished = None if data.endswith((b"\n", b"\r")) else data.count(b"\n") + 1
    # StringIO would hold four bytes a character.
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = found.reader(lines, strict=True)
    line, width = 1, 0
    try:
        for cells in reader:
            if line == unfinished and len(cells) < width and any(map(is_value, cells)):
                raise ToolkitError(
                    f"{name} ends in the middle of row {number(line)}, and may be cut short. "
                    "Complete or remove that row."
                )
            yield number(line), cells
            line, width = reader.line_num + 1, len(cells)
    except csv.Error as error:
        raise ToolkitError(
            f"{name}, row {number(line)}: a quotation mark is misplaced or a cell is too long "
            f"({error}). Correct the row, or check --sep."
        ) from error
