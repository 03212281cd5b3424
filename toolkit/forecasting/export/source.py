"""`export`: a fitted model as one Python or C file that needs nothing else.

A writer turns nodes into statements. Python and C differ only in their literals and declarations.
An operation with no rule here is a call of a function that both templates define, or of one in
`MATHEMATICS`. Users' text appears only inside literals, and as the letters of variables' names.
"""

import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import chain, count
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import jinja2
import numpy as np

from toolkit.core.errors import PluginError, ToolkitError
from toolkit.core.models.model import Node
from toolkit.core.runs.archive import atomic_write
from toolkit.core.text import as_number, caseless
from toolkit.data.files.cells import MISSING_WORDS
from toolkit.data.schema import CUSTOMARY, Column
from toolkit.forecasting.export.arithmetic import arithmetic_of
from toolkit.forecasting.forecaster import Forecaster, facts
from toolkit.forecasting.model_file import ModelSource, as_forecaster

MATHEMATICS = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh", "fabs", "floor", "ceil", "trunc"),
)
_IN_TEMPLATES = (
    *("label", "days_of", "place_of", "item", "swap"),
    *("unless_code", "unless_among", "unless_outside"),
    *("outside", "missing", "fill", "standardised", "modulo", "mean", "spread", "quantile"),
    *("ramp", "at_least", "clip", "logistic", "softmax", "highest", "choose", "same", "ratio"),
)
_WIDTH = 92
_LONGEST_CHAIN = 200  # Python's compiler recurses over a sum's terms


class Writer:
    """Writes expressions, and gathers the statements and the tables that they need."""

    template: ClassVar[str]

    def __init__(self, columns: Mapping[str, str]) -> None:
        self.columns = columns
        self.read: set[str] = set()
        self.statements: list[str] = []
        self.tables: list[str] = []
        self.texts: set[str] = set()
        self._taken: set[str] = set()
        self._written: dict[tuple[str, str], str] = {}
        self._seen: dict[int, tuple[Node, str]] = {}

    def write(self, node: Node) -> str:
        if isinstance(node, str):
            self.texts.add(node)
            return self.text(node)
        if not isinstance(node, list):
            return str(node) if isinstance(node, int) else self.number(float(node))
        if id(node) not in self._seen:
            self._seen[id(node)] = node, self._operation(*node)
        return self._seen[id(node)][1]

    def _operation(self, name: str, *arguments: Any) -> str:
        match name:
            case "named" | "table":
                return self._declare(name, *arguments)
            case "cell":
                self.read.add(arguments[0])
                return self.cell(*arguments)
            case "sum":
                return reduce(_with_term, self._terms(arguments))
            case "product":
                return " * ".join(map(self._factor, arguments))
        written = list(map(self.write, arguments))
        if name in ("numbers", "texts"):
            return self.sequence(name, written)
        if name == "reaches":
            return "({} >= {})".format(*written)
        if name in MATHEMATICS:
            return self.mathematics(name, *written)
        if name not in _IN_TEMPLATES:
            raise PluginError(f"The model's expression has the unknown operation {name!r}.")
        return f"{name}({', '.join(written)})"

    def _terms(self, nodes: Sequence[Node]) -> list[str]:
        if len(nodes) <= _LONGEST_CHAIN:
            return list(map(self.write, nodes))
        starts = range(0, len(nodes), _LONGEST_CHAIN)
        return [self._factor(["sum", *nodes[k : k + _LONGEST_CHAIN]]) for k in starts]

    def _factor(self, node: Node) -> str:
        return f"({self.write(node)})" if _is_operation(node, "sum") else self.write(node)

    def _declare(self, sort: str, wanted: str, node: Node) -> str:
        lines = self.lines(node)
        key = (wanted, " ".join(lines))
        if key not in self._written:
            name = self.identifier(wanted, self._taken)
            if sort == "table":
                self.tables.append(self.table(name.upper(), node))
                name = name.upper()
            else:
                self.statements.append(self.statement(name, node, lines))
            self._written[key] = self.reference(name, node)
        return self._written[key]

    def lines(self, node: Node) -> list[str]:
        """An expression that is too long for one line has a line for each of its parts."""
        whole = self.write(node)
        if len(whole) < _WIDTH - 24 or not isinstance(node, list):
            return [whole]
        if _is_operation(node, "sum"):
            first, *rest = self._terms(node[1:])
            return [first, *(_with_term("", term).lstrip() for term in rest)]
        if _is_operation(node, "product"):
            return [self._factor(node[1]), *(f"* {self._factor(factor)}" for factor in node[2:])]
        return [whole]

    def packed(self, items: Sequence[Node]) -> str:
        """The lines of a long list, which break only between its items."""
        lines = [""]
        for item in map(self.write, items):
            if lines[-1] and len(lines[-1]) + len(item) > _WIDTH:
                lines.append("")
            lines[-1] += f"{item}, "
        return "\n".join(f"    {line.rstrip()}" for line in lines)

    @staticmethod
    def identifier(wanted: str, taken: set[str]) -> str:
        letters = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall("[a-z0-9]+", letters.lower()))[:48]
        numbered = (f"{stem}_{number}" for number in count(2))
        name = next(candidate for candidate in chain([stem], numbered) if candidate not in taken)
        taken.add(name)
        return name

    def text(self, text: str) -> str:
        raise NotImplementedError

    def number(self, value: float) -> str:
        if math.isnan(value):
            return "NAN"
        return repr(value).replace("inf", "INFINITY")

    def cell(self, name: str, holds: str) -> str:
        raise NotImplementedError

    def mathematics(self, function: str, argument: str) -> str:
        raise NotImplementedError

    def sequence(self, sort: str, items: Sequence[str]) -> str:
        raise NotImplementedError

    def statement(self, name: str, node: Node, lines: Sequence[str]) -> str:
        raise NotImplementedError

    def table(self, name: str, node: Node) -> str:
        raise NotImplementedError

    def reference(self, name: str, node: Node) -> str:
        return name


class PythonWriter(Writer):
    template = "model.py.jinja"

    def text(self, text: str) -> str:
        return repr(text)

    def cell(self, name: str, holds: str) -> str:
        return f"read_{holds}(row, {name!r})"

    def mathematics(self, function: str, argument: str) -> str:
        if function in ("tanh", "sin", "cos"):
            return f"math.{function}({argument})"
        return f"or_missing(math.{function}, {argument})"

    def sequence(self, sort: str, items: Sequence[str]) -> str:
        return f"[{', '.join(items)}]"

    def statement(self, name: str, node: Node, lines: Sequence[str]) -> str:
        if _is_operation(node, "numbers") and len(lines[0]) > _WIDTH - 24:
            return self.table(name, node)
        if len(lines) == 1:
            return f"{name} = {lines[0]}"
        return "\n".join([f"{name} = (", *(f"    {line}" for line in lines), ")"])

    def table(self, name: str, node: Node) -> str:
        return f"{name} = [\n{self.packed(node[1:])}\n]"


class CWriter(Writer):
    """A list is written as two arguments: its items and their count."""

    template = "model.c.jinja"
    _ITEMS: ClassVar = {"numbers": "const double", "texts": "const char *const"}

    def __init__(self, columns: Mapping[str, str]) -> None:
        super().__init__(columns)
        taken: set[str] = set()
        self.fields = {name: self.identifier(f"x {name}", taken) for name in columns}

    def text(self, text: str) -> str:
        if "\0" in text:
            raise ToolkitError(f"C cannot hold the text {text!r}. Export to Python instead.")
        # A question mark is escaped because two of them may start a trigraph.
        plain = set(range(32, 127)) - set(b'"\\?')
        data = text.encode(errors="surrogatepass")
        return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in data) + '"'

    def cell(self, name: str, holds: str) -> str:
        return f"row->{self.fields[name]}"

    def mathematics(self, function: str, argument: str) -> str:
        return f"{function}({argument})"

    def sequence(self, sort: str, items: Sequence[str]) -> str:
        if not items:
            return "NULL, 0"
        return f"({self._ITEMS[sort]}[]){{{', '.join(items)}}}, {len(items)}"

    def statement(self, name: str, node: Node, lines: Sequence[str]) -> str:
        if _is_operation(node, "numbers"):
            return self.table(name, node).removeprefix("static ")
        first, *rest = lines
        declared = f"const {'text' if _is_operation(node, 'label') else 'double'} {name} = {first}"
        return "\n".join([declared, *(textwrap.indent(line, "    ") for line in rest)]) + ";"

    def table(self, name: str, node: Node) -> str:
        return f"static {self._ITEMS[node[0]]} {name}[] = {{\n{self.packed(node[1:])}\n}};"

    def reference(self, name: str, node: Node) -> str:
        return f"{name}, {len(node) - 1}" if _is_operation(node, *self._ITEMS) else name


def _is_operation(node: Node, *operations: str) -> bool:
    return isinstance(node, list) and node[0] in operations


def _with_term(text: str, term: str) -> str:
    return f"{text} - {term[1:]}" if term.startswith("-") else f"{text} + {term}"


_WRITERS: dict[str, type[Writer]] = {".py": PythonWriter, ".c": CWriter}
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
    model : fitted model or path
    path : str or path
        It ends in .py for Python, or in .c for C99.

    Examples
    --------
    >>> import runpy, tempfile, numpy as np, pandas as pd, toolkit
    >>> wind = np.random.default_rng(0).uniform(0, 30, 100)
    >>> past = pd.DataFrame({"wind": wind, "gust": 2 * wind})
    >>> model = toolkit.fit(past, target="gust", model="linear", optimizer="cg").model
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     toolkit.export(model, f"{folder}/gust.py")
    ...     exported = runpy.run_path(f"{folder}/gust.py")
    >>> round(exported["predict"]({"wind": 5}), 1)
    10.0
    """
    path, forecaster = Path(path), as_forecaster(model)
    if path.suffix.lower() not in _WRITERS:
        raise ToolkitError(f"Cannot export to {path}: give a .py or a .c file.")
    source = _source(forecaster, _WRITERS[path.suffix.lower()], Writer.identifier(path.stem, set()))
    with atomic_write(path) as file:
        file.write(source.encode())


def _source(forecaster: Forecaster, language: type[Writer], stem: str) -> str:
    arithmetic = arithmetic_of(forecaster)
    writer = language(arithmetic.row.columns)
    values = list(map(writer.write, arithmetic.values))
    needed = writer.read - set(forecaster.schema.members)
    prediction = writer.write(["named", "prediction", arithmetic.prediction])
    flags = ["named", "cautions", arithmetic.caution[1]]
    caution = writer.write([arithmetic.caution[0], flags])
    options, levels = forecaster.schema.options, set(writer.texts)
    words = {"true": 1.0, "false": 0.0} | options.replacements()
    missing = [
        word for word in MISSING_WORDS if not word or word not in map(caseless, options.not_missing)
    ]
    missing += map(caseless, options.missing)
    labels = [] if forecaster.labels is None else forecaster.labels.tolist()
    return _TEMPLATES.get_template(writer.template).render(
        writer=writer,
        prefix=stem if stem[:1].isalpha() else f"model{stem}",
        about=[f"{name}: {value}" for name, value in facts(forecaster).items()],
        columns=writer.columns,
        optional=[name for name in writer.columns if name not in needed],
        dates={name: _date_rules(time) for name, time in arithmetic.row.dates.items()},
        labels=[label if isinstance(label, str | int | float) else str(label) for label in labels],
        cautions=arithmetic.cautions,
        values=values,
        levels=arithmetic.levels,
        prediction=prediction,
        caution=caution,
        missing=list(dict.fromkeys(missing)),
        words={word: n for word, n in words.items() if math.isnan(as_number(word))},
        has_durations=any(column.type == "duration" for column in forecaster.schema.predictors),
        decimal_comma=options.decimal == ",",
        codes=sorted(
            {*CUSTOMARY.tolist(), *CUSTOMARY.astype(np.float32).tolist()}
            - arithmetic.row.kept_numbers
        ),
        body="\n".join(writer.statements),
        folds=_case_folds([*levels, *missing, *words]),
        longest=max(len(text.encode(errors="replace")) for text in [*levels, *missing, *words]),
    )


def _date_rules(time: Column) -> tuple[str, float]:
    """The order of day and month, and the minutes that the column's zone is ahead of UTC.

    The minutes are NaN where they vary, so that each time must state its own.
    """
    fixed = re.fullmatch(r"(?:UTC)?(?:([-+])(\d\d):?(\d\d))?", time.zone or "")
    sign, hours, minutes = fixed.groups("0") if fixed else ("+", "nan", "nan")
    ahead = (-1 if sign == "-" else 1) * (60 * float(hours) + float(minutes))
    return time.date_order or "", ahead


def _case_folds(texts: Iterable[str]) -> list[str]:
    """For C, which knows no Unicode: other ways to write the texts' letters, each then its own."""
    letters = set("".join(texts))
    folds = {"\u00a0": " ", "\u202f": " ", "\u3000": " "}
    for character in map(chr, range(0x80, 0x2000)):
        folded = caseless(character)
        if character.casefold() != character and folded and {*folded} <= letters:
            folds[character] = folded
    for character in sorted(letters | {*folds}):
        apart = unicodedata.normalize("NFD", character)
        if len(apart) > 1:
            folds[apart] = folds.get(character, character)
    return [text for key in sorted(folds, key=len, reverse=True) for text in (key, folds[key])]
