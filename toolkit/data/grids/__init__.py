"""NetCDF and xarray, as tables with a row for each cell of each field."""
