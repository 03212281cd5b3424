"""Users' tables: delimited text, Excel, Parquet and data frames."""

from toolkit.tables.contents import ReadOptions
from toolkit.tables.sources import Source, read_new_rows, read_table
from toolkit.tables.table import Table

__all__ = ["ReadOptions", "Source", "Table", "read_new_rows", "read_table"]
