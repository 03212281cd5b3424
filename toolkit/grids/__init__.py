"""Gridded data as named columns, a few fields at a time. xarray is imported only to read one."""
