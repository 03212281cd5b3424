"""Forecasts for a file of any size, made piece by piece and then written as one table."""

import pickle
import re
from collections.abc import Iterator
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from toolkit.errors import ResourceError, ToolkitError
from toolkit.reports.spreadsheet import write_csv
from toolkit.workflows.predicting import Forecasts


class ForecastRows:
    """A file's rows with their forecasts.

    All but the last piece wait in a temporary file. Nothing is then written unless every row could
    be read, and a column that only a late row needs, such as `caution`, is known from the start.
    """

    def __init__(self, spool: BinaryIO) -> None:
        self._spool, self._last = spool, pd.DataFrame()
        self._samples: list[pd.DataFrame] = []
        self._notes: dict[str, str] = {}
        self._sep, self._decimal = ",", "."

    def add(self, found: Forecasts) -> None:
        if self._samples:
            try:
                pickle.dump(self._last, self._spool, pickle.HIGHEST_PROTOCOL)
            except OSError as error:
                raise ResourceError(f"Cannot write a temporary file: {error.strerror}.") from error
        self._last, table = found.rows(), found.table
        self._samples.append(_sample(self._last))
        self._sep, self._decimal = table.sep, table.decimal
        for note in found.notes:
            where = f"From row {table.row_number(0)} on: " if len(self._samples) > 1 else ""
            self._notes.setdefault(re.sub(r"\d[\d,]*", "", note) if where else note, where + note)

    @property
    def notes(self) -> list[str]:
        if len(self._samples) == 1 or not self._notes:
            return list(self._notes.values())
        said = (
            f"The file was read in {len(self._samples)} pieces, and any count is for one of them."
        )
        return [said, *self._notes.values()]

    def write(self, file: BinaryIO, suffix: str) -> None:
        if suffix == ".parquet":
            self._write_parquet(file)
            return
        # The cells are as the user wrote them, so the output keeps their decimal mark.
        own = self._sep if self._sep in (",", ";") else ";" if self._decimal == "," else ","
        sep = {".tsv": "\t", ".csv": own}.get(suffix, "\t" if self._sep == "\t" else own)
        for number, rows in enumerate(self._pieces()):
            for name in rows.columns[rows.dtypes == "object"]:  # lists and bytes, from Parquet
                rows[name] = rows[name].map(str, na_action="ignore")
            write_csv(rows, file, sep, self._decimal, header=not number)

    def _write_parquet(self, file: BinaryIO) -> None:
        if len(shared := self._last.columns[self._last.columns.duplicated()]):
            raise ToolkitError(
                f"Parquet cannot hold two columns named {shared[0]!r}. Write a .csv."
            )
        schemas = [pa.Schema.from_pandas(each, preserve_index=False) for each in self._samples]
        schemas.sort(key=len, reverse=True)
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        with pq.ParquetWriter(file, schema) as writer:
            for rows in self._pieces():
                writer.write_table(pa.Table.from_pandas(rows, schema, preserve_index=False))

    def _pieces(self) -> Iterator[pd.DataFrame]:
        names = max((each.columns for each in self._samples), key=len)
        self._spool.seek(0)
        for later in reversed(range(len(self._samples))):
            rows = pickle.load(self._spool) if later else self._last
            yield rows.assign(**dict.fromkeys(names[rows.shape[1] :]))


def _sample(rows: pd.DataFrame) -> pd.DataFrame:
    """A few rows that show the type of every column, even of one that is mostly empty."""
    places = {column.notna().to_numpy().argmax() for _, column in rows.items() if len(column)}
    return rows.iloc[sorted(places)]
