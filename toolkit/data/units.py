"""Comparing and converting units, by UDUNITS. Units that are written alike need no library."""

import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from toolkit.core.arrays import Array
from toolkit.core.errors import ToolkitError
from toolkit.core.text import listed
from toolkit.data.files.cells import as_floats

if TYPE_CHECKING:
    from cf_units import Unit

# What forecasters and GRIB mean by some units that UDUNITS lacks, or takes for others.
_CUSTOMARY = {
    "c": "degC",
    "f": "degF",
    "k": "K",
    "mb": "hPa",
    "(0 - 1)": "1",
    "fraction": "1",
    "gpm": "m",
    "kt": "knot",
    "kts": "knot",
    "mph": "mile/hour",
    "kmh": "km/h",
    "celsius_scale": "degC",
    "kelvin_scale": "K",
    "cfs": "ft3/s",
    "kcfs": "1000 ft3/s",
    "cms": "m3/s",
    "cumecs": "m3/s",
    "m of water equivalent": "m",
}
SHARES = {"1", "%", "percent", "fraction"}
"""A forecast in one of these may be a probability, and so is never converted."""
_WATER = "1000 kg m-3"  # so a kilogram on a square metre is a millimetre
_FRACTION = re.compile(r"(0\.0*1) ?([^\d\s.*].*)")
_TIMES_TEN = re.compile(r"[^\d\s*] ?[*x/] ?10+$")
_DIGITS = 12


def is_unit(text: str) -> bool:
    plain = match[2] if (match := _FRACTION.fullmatch(text)) else text
    return bool(find_spec("cf_units")) and _parse(plain) is not None


def unit_in_name(name: str) -> str | None:
    """Give the unit that ends a name such as `rain_mm` or `flow (cfs)`."""
    ending = re.search(r"[_ (\[]([^\W\d_]+)[)\]]?$", name)
    return ending[1] if ending and is_unit(ending[1]) else None


def are_same(first: str | None, second: str | None) -> bool:
    """Compare two units. One that is not stated agrees with any."""
    return not (first and second) or conversion(first, second) == (1, 0)


def conversion(old: str, new: str) -> tuple[float, float] | None:
    """Give the factor and the offset that turn one unit into another, if any do."""
    if old == new:
        return 1, 0
    for text in filter(_TIMES_TEN.search, (old, new)):
        raise ToolkitError(
            f"The unit {text!r} may mean tenths or tens. State it with --units, as in '0.1 degC'."
        )
    # UDUNITS would scale a temperature's offset too.
    ours, theirs = (_FRACTION.fullmatch(text) for text in (old, new))
    if ours or theirs:
        whole = conversion(ours[2] if ours else old, theirs[2] if theirs else new)
        times, per = (float(match[1]) if match else 1 for match in (ours, theirs))
        return whole and (float(f"{whole[0] * times / per:.{_DIGITS}g}"), round(whole[1] / per, 9))
    source, target = _parse(old), _parse(new)
    if source is None or target is None:
        return (1, 0) if old.lower() == new.lower() else None
    if old.lower() == new.lower() and source != target:
        return None  # "MW" beside "mW" may be a slip, or a billion times as much
    if not source.is_convertible(target):
        from cf_units import Unit

        depths = (source / Unit(_WATER), source * Unit(_WATER))
        source = next((depth for depth in depths if depth.is_convertible(target)), source)
    if not source.is_convertible(target):
        return None
    low, middle, high = source.convert(np.array([1000.0, 2000, 3000]), target)
    if not np.isclose(middle - low, high - middle, atol=0):  # UDUNITS also takes reciprocals
        return None
    factor, offset = (middle - low) / 1000, source.convert(0.0, target)
    return float(f"{factor:.{_DIGITS}g}"), round(offset, 9)


def convert(values: Array, factor: float, offset: float, digits: int = _DIGITS) -> Array:
    """Convert the decimals that were meant, so that 0.0001 m still meets a threshold of 0.1 mm."""
    if (factor, offset) == (1, 0):
        return values
    scaled = factor * as_floats(pa.array(values.ravel()), as_written=True).reshape(values.shape)
    sizes = np.nan_to_num(np.abs(scaled) + abs(offset)).clip(1e-30, 1e30)
    shifts = 10.0 ** (digits - np.ceil(np.log10(sizes)))
    return np.asarray(np.round((scaled + offset) * shifts) / shifts)


def names_anomaly(text: str) -> bool:
    """Tell a difference, which is as large in K as in degC."""
    return "anom" in text.lower()


def note_bare_units(name: str, files: Sequence[str], unit: str) -> str:
    return f"{name!r} has no unit in {listed(files)}, and is taken to be in {unit!r}, as elsewhere."


def _parse(text: str) -> "Unit | None":
    try:
        import cf_units
    except ImportError as error:
        raise ToolkitError(
            f"Comparing {text!r} with another unit needs cf-units. Run: pip install cf-units"
        ) from error

    text = _CUSTOMARY.get(text.lower(), re.sub(r"(?i)\b(deg(?:rees?)?) ", r"\1_", text))
    for spelling in (text, text.lower()):
        with suppress(ValueError), cf_units.suppress_errors():
            unit = cf_units.Unit(spelling)
            return unit if unit.is_udunits() and not unit.is_time_reference() else None
    return None
