"""Excel workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from toolkit.errors import ToolkitError
from toolkit.tables.contents import Contents, ReadOptions, quote
from toolkit.tables.layout import arrange, check_bytes, check_size
from toolkit.tables.values import decimal_marks
from toolkit.text import caseless

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_EXCEL))


def read_workbook(name: str, data: bytes, options: ReadOptions, every_row: bool) -> Contents:
    try:
        return _read_sheet(name, data, options, every_row)
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise ToolkitError(
            f"{name} is damaged, locked or not a workbook. Unpack it, or save it again."
        ) from error


def _read_sheet(name: str, data: bytes, options: ReadOptions, every_row: bool) -> Contents:
    archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(_ZIP) else None
    if archive:
        check_bytes(name, sum(member.file_size for member in archive.infolist()))
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    title, *others = _choose_sheets(name, workbook, options.sheet)
    sheet = workbook.get_sheet_by_name(title)
    check_size(name, sheet.height, sheet.width)
    stored = sheet.to_python(skip_empty_area=False)
    if not options.decimal:
        _check_numbers_stored_as_text(name, stored)
    grid = [[_cell_text(cell, options.decimal or ".") for cell in row] for row in stored]
    for row, column, error in _error_cells(archive, title) if archive else ():
        if row < len(grid) and column < len(grid[row]):
            grid[row][column] = error
    contents = arrange(name, enumerate(grid, start=1), options, None, every_row)
    if others:
        rest = ", ".join(map(quote, others))
        contents.notes.append(f"Sheet {quote(title)} was read. For {rest}, give --sheet.")
    return contents


def _choose_sheets(name: str, workbook: CalamineWorkbook, wanted: str | None) -> list[str]:
    """The sheet that was asked for, or else every visible one that has cells."""
    titles = workbook.sheet_names
    if wanted is not None:
        chosen = [title for title in titles if caseless(title) == caseless(str(wanted))]
        chosen += [title for i, title in enumerate(titles, start=1) if str(i) == str(wanted)]
        if not chosen:
            offered = ", ".join(map(quote, titles))
            raise ToolkitError(f"{name} has no sheet {wanted!r}. Give --sheet one of {offered}.")
        return chosen[:1]
    visible = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if filled := [title for title in visible if workbook.get_sheet_by_name(title).height]:
        return filled
    raise ToolkitError(f"{name} is empty.")


def _check_numbers_stored_as_text(name: str, rows: list[list]) -> None:
    """Next to the text "12,5", the text "1.200" is probably not 1.2."""
    texts = {cell.strip() for row in rows for cell in row if isinstance(cell, str)}
    grouped = [text for text in texts if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text)]
    if grouped and "," in decimal_marks(pa.array(list(texts))):
        raise ToolkitError(
            f"{name}: the text {quote(min(grouped))} may have a decimal or a thousands mark. "
            "Give --decimal '.' or ','."
        )


def _cell_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _error_cells(archive: zipfile.ZipFile, title: str) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of cells such as #DIV/0!, which calamine reports as empty."""
    if "xl/workbook.xml" not in archive.namelist():
        return
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == title)
    link = next(value for key, value in attributes.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if b't="e"' not in xml:
        return
    for cell in ElementTree.fromstring(xml).iterfind(".//{*}c[@t='e']"):
        if place := re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", "")):
            column = sum(26**i * (ord(letter) - 64) for i, letter in enumerate(place[1][::-1]))
            yield int(place[2]) - 1, column - 1, cell.findtext("{*}v") or "#VALUE!"
