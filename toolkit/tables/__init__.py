"""Users' table files: delimited text, Excel workbooks and Parquet."""

from toolkit.tables.reading import read_table
from toolkit.tables.table import ReadOptions, Table, fold

__all__ = ["ReadOptions", "Table", "fold", "read_table"]
