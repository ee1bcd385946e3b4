"""A workbook's sheet, as numbered rows of cells."""

import io
import logging
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from jaxsparse.core.texts import fold
from jaxsparse.io.tables.layout import Row
from jaxsparse.io.tables.names import listed
from jaxsparse.io.tables.reading import Reading

log = logging.getLogger(__name__)

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def workbook_rows(data: bytes, reading: Reading) -> Iterator[Row]:
    """The rows of one sheet: the one asked for, or the first visible one that is not empty."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        if data.startswith(b"PK"):
            _check_archive(data, reading)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if reading.sheet is not None:
            names = [sheet.name for sheet in sheets if fold(sheet.name) == fold(reading.sheet)]
            if not names:
                raise ValueError(f"no sheet is named {reading.sheet!r}; it has {listed(book.sheet_names)}")
        loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = next((sheet for sheet in loaded if sheet.height), None)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a workbook that can be read; unpack a zip first ({error})") from error
    if sheet is None:
        raise ValueError("the sheet is empty")
    if len(names) > 1:
        log.info(f"Sheet {sheet.name!r} is read, of {listed(names)}; --sheet picks another.")
    reading.check_cells((sheet.total_height + 1) * (sheet.total_width + 1))
    grid: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
    rows = islice(enumerate(grid, 1), reading.skip, None)
    return (Row(line, [_spelled(cell) for cell in cells]) for line, cells in rows)


def _check_archive(data: bytes, reading: Reading) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        reading.check_bytes(sum(member.file_size for member in archive.infolist()))
        # A sheet is loaded as a full grid, so one stray cell in a far corner would take all memory.
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(4096))
            if corner:
                width = sum((letter - ord("@")) * 26**power for power, letter in enumerate(corner[1][::-1]))
                reading.check_cells(width * int(corner[2]))


def _spelled(cell: Any) -> str:
    if isinstance(cell, float):
        # A fourth decimal leaves no doubt that the point is one.
        return (text := repr(cell)).removesuffix(".0") + "0" * (text[-4:-3] == "." and text[-3:].isdigit())
    # An error such as #DIV/0! has a `value`; like a truth value, it is spelled as the sheet shows it.
    return str(cell).upper() if isinstance(cell, bool) else str(getattr(cell, "value", cell))
