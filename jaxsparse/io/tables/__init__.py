"""The one table reader: bytes (`source`), header (`layout`), typed columns (`bulk`), text cells (`numbers`).

Whatever it skips, mends or assumes goes to the `jaxsparse` logger at the INFO level.
"""

from jaxsparse.io.tables.reader import read_table
from jaxsparse.io.tables.reading import Reading
from jaxsparse.io.tables.table import Table

__all__ = ["Reading", "Table", "read_table"]
