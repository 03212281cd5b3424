"""What a recipe is built from: data options, resumable work, honest intervals and the report."""

from toolkit.cases.datasets import open_data, target_of
from toolkit.cases.held_out import (
    describe_folds,
    held_out_folds,
    pooled,
    rows_of,
)
from toolkit.cli.options import (
    folds_option,
    reading_options,
    run_options,
    specs_option,
    table_options,
)
from toolkit.estimators.cross_validation import fitted_on, predict_fold
from toolkit.model_selection.dataset import LARGE_TABLE_ROWS
from toolkit.model_selection.folds import Fold
from toolkit.model_selection.intervals import Bootstrap, Estimate, over_repeated_splits
from toolkit.reports.diagrams.estimates import interval_chart
from toolkit.reports.diagrams.fronts import size_chart
from toolkit.reports.diagrams.performance import performance_diagram
from toolkit.reports.report import Chart, PlusMinus, Report, Sheet, cell_text
from toolkit.runs.run import Run
from toolkit.schema.selection import Selection
from toolkit.tables import ReadOptions, read_table
from toolkit.verification.scoring import advantage

__all__ = [
    "LARGE_TABLE_ROWS",
    "Bootstrap",
    "Chart",
    "Estimate",
    "Fold",
    "PlusMinus",
    "ReadOptions",
    "Report",
    "Run",
    "Selection",
    "Sheet",
    "advantage",
    "cell_text",
    "describe_folds",
    "fitted_on",
    "folds_option",
    "held_out_folds",
    "interval_chart",
    "open_data",
    "over_repeated_splits",
    "performance_diagram",
    "pooled",
    "predict_fold",
    "read_table",
    "reading_options",
    "rows_of",
    "run_options",
    "size_chart",
    "specs_option",
    "table_options",
    "target_of",
]
