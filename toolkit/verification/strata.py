"""Where calibration finds `read_strata`."""

from toolkit.data.strata import read_strata

__all__ = ["read_strata"]
