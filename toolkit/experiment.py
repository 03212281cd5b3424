"""What a recipe is built from: data options, resumable work, honest intervals and the report."""

from toolkit.cli.options import (
    folds_option,
    reading_options,
    run_options,
    specs_option,
    table_options,
)
from toolkit.cli.run import Run
from toolkit.cli.searches import read_problem
from toolkit.core.fitness.resampling import Estimate
from toolkit.core.models.folds import Fold
from toolkit.data.datasets import LARGE_TABLE_ROWS
from toolkit.data.files.contents import ReadOptions
from toolkit.data.files.sources import read_table
from toolkit.data.selection import Selection
from toolkit.forecasting.folds import (
    describe_folds,
    fitted_on,
    held_out_folds,
    pooled,
    predict_fold,
    rows_of,
    target_of,
)
from toolkit.forecasting.training_cases import open_data
from toolkit.reports.class_charts import performance_diagram
from toolkit.reports.estimate_charts import interval_chart, size_chart
from toolkit.reports.report import Chart, PlusMinus, Report, Sheet, cell_text
from toolkit.verification.bootstrap import Bootstrap, over_repeated_splits
from toolkit.verification.scoreboard import advantage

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
    "read_problem",
    "read_table",
    "reading_options",
    "rows_of",
    "run_options",
    "size_chart",
    "specs_option",
    "table_options",
    "target_of",
]
