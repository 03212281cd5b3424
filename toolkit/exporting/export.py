"""`export`: write a fitted model as one file that needs nothing else."""

import math
import unicodedata
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2

from toolkit.cases.codes import CODE_SHAPES
from toolkit.cases.recall import Reading
from toolkit.errors import ToolkitError
from toolkit.estimators.facts import facts
from toolkit.estimators.saving import opened
from toolkit.exporting.languages import C, Python, Writer
from toolkit.exporting.program import program
from toolkit.files.atomic import atomic_write
from toolkit.preprocessing.ensembles import member_names
from toolkit.tables.contents import as_number
from toolkit.tables.values import MISSING_WORDS
from toolkit.text import caseless

_WRITERS: dict[str, type[Writer]] = {".py": Python, ".c": C}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def export(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model, or a model file, as Python (.py) or as C99 (.c)."""
    path, model = Path(path), opened(model)
    if path.suffix.lower() not in _WRITERS:
        raise ToolkitError(f"Cannot export to {path}: give a .py or a .c file.")
    source = _source(model, _WRITERS[path.suffix.lower()], Writer.identifier(path.stem, set()))
    with atomic_write(path) as file:
        file.write(source.encode())


def _source(model: Any, language: type[Writer], stem: str) -> str:
    found = program(model)
    writer = language(found.row.columns)
    values = list(map(writer.write, found.values))
    needed = writer.read - set(member_names(model.encoding_))
    prediction = writer.write(["named", "prediction", found.prediction])
    flags = ["named", "cautions", found.caution[1]]
    caution = writer.write([found.caution[0], flags])
    reading, levels = found.row.reading or Reading(), set(writer.texts)
    words = {"true": 1.0, "false": 0.0} | reading.read_as
    missing = [*MISSING_WORDS, *(word.strip().lower() for word in reading.missing)]
    labels = model.order_.tolist() if hasattr(model, "order_") else []
    return _TEMPLATES.get_template(writer.template).render(
        writer=writer,
        prefix=stem if stem[:1].isalpha() else f"model{stem}",
        about=[f"{name}: {value}" for name, value in facts(model).items()],
        columns=writer.columns,
        optional=[name for name in writer.columns if name not in needed],
        date_orders=reading.date_orders,
        labels=[each if isinstance(each, str | int | float) else str(each) for each in labels],
        cautions=found.cautions,
        values=values,
        prediction=prediction,
        caution=caution,
        missing=list(dict.fromkeys(missing)),
        words={word: n for word, n in words.items() if math.isnan(as_number(word))},
        from_file=found.row.reading is not None,
        decimal_comma=reading.saved_as.get("decimal") == ",",
        codes=sorted({*CODE_SHAPES.tolist()}),
        body="\n".join(writer.statements),
        folds=_folds([*levels, *missing, *words]),
        longest=max(len(each.encode(errors="replace")) for each in [*levels, *missing, *words]),
    )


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
