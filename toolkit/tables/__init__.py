"""Users' tables: delimited text, Excel workbooks, Parquet and data frames."""

from toolkit.tables.contents import ReadOptions
from toolkit.tables.sources import read_table
from toolkit.tables.table import Table

__all__ = ["ReadOptions", "Table", "read_table"]
