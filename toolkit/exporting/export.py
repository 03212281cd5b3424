"""`export`: write a fitted model as one file that needs nothing else."""

import math
import re
import unicodedata
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import jinja2
import numpy as np

from toolkit.errors import ToolkitError
from toolkit.estimators.facts import facts
from toolkit.estimators.fitted.base import FittedModel
from toolkit.estimators.saving import ModelSource, opened
from toolkit.exporting.languages import C, Python, Writer
from toolkit.exporting.program import program
from toolkit.files.atomic import atomic_write
from toolkit.schema.codes import CUSTOMARY
from toolkit.schema.columns import Column
from toolkit.tables.values import MISSING_WORDS
from toolkit.text import as_number, caseless

_WRITERS: dict[str, type[Writer]] = {".py": Python, ".c": C}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def export(model: ModelSource, path: str | PathLike[str]) -> None:
    """Write a model as one source file that needs only the standard library.

    Parameters
    ----------
    model : fitted estimator or path
    path : str or path
        It ends in .py for Python, or in .c for C99.
    """
    path, model = Path(path), opened(model)
    if path.suffix.lower() not in _WRITERS:
        raise ToolkitError(f"Cannot export to {path}: give a .py or a .c file.")
    source = _source(model, _WRITERS[path.suffix.lower()], Writer.identifier(path.stem, set()))
    with atomic_write(path) as file:
        file.write(source.encode())


def _source(model: FittedModel, language: type[Writer], stem: str) -> str:
    found = program(model)
    writer = language(found.row.columns)
    values = list(map(writer.write, found.values))
    needed = writer.read - set(model.schema_.members)
    prediction = writer.write(["named", "prediction", found.prediction])
    flags = ["named", "cautions", found.caution[1]]
    caution = writer.write([found.caution[0], flags])
    options, levels = model.schema_.options, set(writer.texts)
    words = {"true": 1.0, "false": 0.0} | options.replacements()
    missing = [
        word for word in MISSING_WORDS if not word or word not in map(caseless, options.not_missing)
    ]
    missing += map(caseless, options.missing)
    labels = np.asarray(getattr(model, "order_", [])).tolist()
    return _TEMPLATES.get_template(writer.template).render(
        writer=writer,
        prefix=stem if stem[:1].isalpha() else f"model{stem}",
        about=[f"{name}: {value}" for name, value in facts(model).items()],
        columns=writer.columns,
        optional=[name for name in writer.columns if name not in needed],
        dates={name: _date_rules(time) for name, time in found.row.dates.items()},
        labels=[each if isinstance(each, str | int | float) else str(each) for each in labels],
        cautions=found.cautions,
        values=values,
        levels=found.levels,
        prediction=prediction,
        caution=caution,
        missing=list(dict.fromkeys(missing)),
        words={word: n for word, n in words.items() if math.isnan(as_number(word))},
        has_durations=any(each.type == "duration" for each in model.schema_.predictors),
        decimal_comma=options.decimal == ",",
        codes=sorted(
            {*CUSTOMARY.tolist(), *CUSTOMARY.astype(np.float32).tolist()} - found.row.kept_numbers
        ),
        body="\n".join(writer.statements),
        folds=_folds([*levels, *missing, *words]),
        longest=max(len(each.encode(errors="replace")) for each in [*levels, *missing, *words]),
    )


def _date_rules(time: Column) -> tuple[str, float]:
    """The order of day and month, and the minutes that the column's zone is ahead of UTC.

    The minutes are NaN where they vary, so that each time must state its own.
    """
    fixed = re.fullmatch(r"(?:UTC)?(?:([-+])(\d\d):?(\d\d))?", time.zone or "")
    sign, hours, minutes = fixed.groups("0") if fixed else ("+", "nan", "nan")
    ahead = (-1 if sign == "-" else 1) * (60 * float(hours) + float(minutes))
    return time.date_order or "", ahead


def _folds(texts: Iterable[str]) -> list[str]:
    """For C, which knows no Unicode: other ways to write the texts' letters, each then its own."""
    letters = set("".join(texts))
    folds = {"\u00a0": " ", "\u202f": " ", "\u3000": " "}
    for character in map(chr, range(0x80, 0x2000)):
        folded = caseless(character)
        if character.casefold() != character and folded and {*folded} <= letters:
            folds[character] = folded
    for character in sorted(letters | {*folds}):
        if len(apart := unicodedata.normalize("NFD", character)) > 1:
            folds[apart] = folds.get(character, character)
    return [each for key in sorted(folds, key=len, reverse=True) for each in (key, folds[key])]
