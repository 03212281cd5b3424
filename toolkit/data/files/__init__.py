"""Users' tables: delimited text, Excel, Parquet and data frames."""
