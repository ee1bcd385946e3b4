"""What a user may say about how a file is written."""

import dataclasses
from collections.abc import Sequence

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
# Among numbers these are gaps too. Among words they may be meant: "+" and "-", "None" and "Mild".
GAPS = (*MISSING, "-", "--", "–", "—", ".", "None", "na")


@dataclasses.dataclass(frozen=True)
class Reading:
    """Settings of `read_table`. Those left at None are taken from the file.

    Attributes:
        encoding: a Python codec name.
        delimiter: one character; a space stands for any run of spaces and tabs.
        decimal: "." or ",": the decimal mark in cells such as 1.234 and 1,234, which can be read both ways.
        header: whether the first row holds the column names.
        skip: lines to pass over at the top.
        sheet: a workbook's sheet, by name.
        na: the words that mean a missing cell, in the place of the usual ones.
        totals: whether a row that may be the totals of the others is; with False, every row is a record.
        usual: the decimal mark of the file that a model was trained on. It serves where a file shows none.
        max_cells: a table with more cells is refused.
        max_bytes: a file that is larger, once unpacked, is refused.
    """

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int = 0
    sheet: str | None = None
    na: Sequence[str] | None = None
    totals: bool | None = None
    usual: str | None = None
    max_cells: int = 250_000_000
    max_bytes: int = 4_000_000_000

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"--delimiter takes one character, 'tab' or 'space', not {self.delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal takes '.' or ',', not {self.decimal!r}")

    @property
    def gaps(self) -> Sequence[str]:
        """The words for a missing number."""
        return GAPS if self.na is None else ("", *self.na)

    def check_cells(self, count: int) -> None:
        if count > self.max_cells:
            raise ValueError(
                f"the table has more than {self.max_cells:,} cells; --max-cells raises the limit"
            )

    def check_bytes(self, count: int) -> None:
        if count > self.max_bytes:
            raise ValueError(f"it holds more than {self.max_bytes:,} bytes; --max-bytes raises the limit")
