"""Tunes the constants of sums of products, by damped Gauss-Newton steps.

No index is checked here. These arrays are made for each search, and never read from a model file.
All is `exact`: evolution magnifies a last digit, and reordered sums differ between a kernel that
was just compiled and one that was loaded from the cache.
"""

from typing import NamedTuple

import numpy as np

from toolkit import Array

from .compiler import allocating
from .network import tanh64

_F = np.float32
SOURCE, TERM, IS_RAMP = range(3)
LOW, HIGH, GAP = range(3)


class TuningTable(NamedTuple):
    """The rows that constants are tuned on."""

    sources: Array
    """A row of float64 for each thing that a factor can read. Missing values are filled."""
    gaps: Array
    """Like `sources`, in float32: 1 where a factor takes its own value for a missing one."""
    has_gaps: Array
    ranges: Array
    """The lowest and the highest value of each source."""
    y: Array
    weights: Array
    guess: Array
    """Outputs near the best for each row, from which the first step starts."""
    logistic: bool
    penalty: float


class Candidates(NamedTuple):
    """Candidates, laid end to end. `constants` and `weights` are tuned in place."""

    starts: Array
    """For each candidate and one more: its first factor, and its first weight."""
    layout: Array
    """For each factor: SOURCE, TERM and IS_RAMP. Term 0 is the intercept, and has no factor."""
    constants: Array
    """For each factor: LOW, HIGH and GAP."""
    weights: Array
    limits: Array
    """The lowest and the highest value of each weight."""


@allocating
def tune_constants(table: TuningTable, batch: Candidates, steps: int, move_factors: bool) -> Array:
    """Each candidate's penalised loss, after `steps` steps."""
    losses = np.empty(len(batch.starts) - 1)
    for candidate in range(len(losses)):
        factors = slice(batch.starts[candidate, 0], batch.starts[candidate + 1, 0])
        terms = slice(batch.starts[candidate, 1], batch.starts[candidate + 1, 1])
        layout, constants = batch.layout[factors], batch.constants[factors]
        weights, limits = batch.weights[terms], batch.limits[terms]
        losses[candidate] = _tune_one(
            table, layout, constants, weights, limits, steps, move_factors
        )
    return losses


@allocating
def _tune_one(
    table: TuningTable,
    layout: Array,
    constants: Array,
    weights: Array,
    limits: Array,
    steps: int,
    move_factors: bool,
) -> float:
    rows, terms = len(table.y), len(weights)
    factors = np.empty((len(layout), rows), _F)
    slopes = np.empty((terms + 3 * len(layout), rows), _F)  # of the output, in each constant
    outputs, residuals, curvature = table.guess.copy(), np.empty(rows, _F), np.empty(rows, _F)

    # The first step is the weighted least squares with which a generalised linear model starts.
    _loss(table, outputs, residuals, curvature)
    for row in range(rows):
        residuals[row] += curvature[row] * outputs[row]
    _terms(table, layout, constants, factors, slopes[:terms])
    zeros = np.zeros(terms)
    hessian, gradient = _normal_equations(
        slopes[:terms], residuals, curvature, zeros, table.penalty
    )
    move, damping, least = _solve(hessian, gradient, 1e-6), 0.003, 0.0
    for term in range(terms):
        weights[term] = 0.0

    for step in range(steps + 1):
        tried, tried_weights = constants.copy(), weights.copy()
        _move(table, layout, tried, tried_weights, limits, move)
        if step and move_factors:
            _terms(table, layout, tried, factors, slopes[:terms])
        loss = _outputs(slopes, tried_weights, table.penalty, outputs)
        loss += _loss(table, outputs, residuals, curvature)
        if step and loss >= least:
            damping = 10 * damping + 0.03
        else:
            least, damping = loss, damping / 3
            _move(table, layout, constants, weights, limits, move)
            if step == steps:
                break
            free = terms
            if move_factors:
                free = _factor_slopes(table, layout, weights, factors, slopes)
            hessian, gradient = _normal_equations(
                slopes[:free], residuals, curvature, weights, table.penalty
            )
        move = _solve(hessian, gradient, damping)
    return least


@allocating
def _terms(
    table: TuningTable, layout: Array, constants: Array, factors: Array, terms: Array
) -> None:
    terms.fill(1)
    for place in range(len(layout)):
        source, values, term = layout[place, SOURCE], factors[place], terms[layout[place, TERM]]
        read, low = table.sources[source], constants[place, LOW]
        scale = 1 / (constants[place, HIGH] - low)
        least, most = (_F(0), _F(1)) if layout[place, IS_RAMP] else (_F(-1e4), _F(1e4))
        for row in range(len(values)):
            values[row] = min(max(_F((read[row] - low) * scale), least), most)
        if table.has_gaps[source]:
            gaps, gap = table.gaps[source], _F(constants[place, GAP])
            for row in range(len(values)):
                values[row] = gap if gaps[row] else values[row]
        for row in range(len(values)):
            term[row] *= values[row]


@allocating
def _outputs(terms: Array, weights: Array, penalty: float, outputs: Array) -> float:
    """Fill in `outputs`, and give the weights' penalty."""
    outputs.fill(weights[0])
    squares = 0.0
    for term in range(1, len(weights)):
        weight, values = _F(weights[term]), terms[term]
        squares += weights[term] ** 2
        for row in range(len(outputs)):
            outputs[row] += weight * values[row]
    return penalty * squares / 2


@allocating
def _loss(table: TuningTable, outputs: Array, residuals: Array, curvature: Array) -> float:
    """Sum the loss, and fill in each row's weighted residual and second derivative."""
    y, weights, losses = table.y, table.weights, np.empty(len(outputs), _F)
    if not table.logistic:
        for row in range(len(y)):
            error = y[row] - outputs[row]
            residuals[row], curvature[row] = weights[row] * error, weights[row]
            losses[row] = _F(0.5) * weights[row] * error * error
        return _total(losses)
    for row in range(len(y)):
        output = outputs[row]
        swing = _F(tanh64(0.5 * output))
        # log(1 + exp(-|output|)) is 2 atanh(s), whose series vectorises where a logarithm does not.
        s = (_F(1) - abs(swing)) / (_F(3) + abs(swing))
        s2 = s * s
        tail = s * (_F(2) + s2 * (_F(2 / 3) + s2 * (_F(2 / 5) + s2 * (_F(2 / 7) + s2 * _F(0.25)))))
        losses[row] = weights[row] * (tail + max(output, _F(0)) - y[row] * output)
        residuals[row] = weights[row] * (y[row] - _F(0.5) - _F(0.5) * swing)
        curvature[row] = weights[row] * max(_F(0.25) * (_F(1) - swing * swing), _F(1e-5))
    return _total(losses)


@allocating
def _total(values: Array) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@allocating
def _factor_slopes(
    table: TuningTable, layout: Array, weights: Array, factors: Array, slopes: Array
) -> int:
    """Fill in the slopes that follow the terms', and count all. A ramp's ends move in widths."""
    free, rest = len(weights), np.empty(factors.shape[1], _F)
    for place in range(len(layout)):
        source, values = layout[place, SOURCE], factors[place]
        gaps = table.gaps[source]
        rest.fill(weights[layout[place, TERM]])
        for other in range(len(layout)):
            if other != place and layout[other, TERM] == layout[place, TERM]:
                others = factors[other]
                for row in range(len(rest)):
                    rest[row] *= others[row]
        if layout[place, IS_RAMP]:
            of_low, of_high = slopes[free], slopes[free + 1]
            for row in range(len(rest)):
                on_slope = (values[row] > _F(0)) & (values[row] < _F(1)) & (gaps[row] == _F(0))
                moving = rest[row] * _F(on_slope)
                of_low[row], of_high[row] = moving * (values[row] - _F(1)), -moving * values[row]
            free += 2
        if table.has_gaps[source]:
            of_gap = slopes[free]
            for row in range(len(rest)):
                of_gap[row] = rest[row] * gaps[row]
            free += 1
    return free


@allocating
def _normal_equations(
    slopes: Array, residuals: Array, curvature: Array, weights: Array, penalty: float
) -> tuple[Array, Array]:
    """The Hessian, and minus the gradient."""
    size = len(slopes)
    scaled = np.empty((size + 1, len(residuals)), _F)
    for i in range(size):
        slope, into = slopes[i], scaled[i]
        for row in range(len(residuals)):
            into[row] = slope[row] * curvature[row]
    for row in range(len(residuals)):
        scaled[size, row] = residuals[row]
    products = np.dot(scaled, slopes.T).astype(np.float64)
    hessian, gradient = products[:size], products[size]
    for i in range(size):
        if i >= len(weights):
            hessian[i, i] += 1.0  # a constant that few rows depend on moves slowly
        elif i:
            hessian[i, i] += penalty
            gradient[i] -= penalty * weights[i]
    return hessian, gradient


@allocating
def _solve(hessian: Array, gradient: Array, damping: float) -> Array:
    """By Cholesky's method, with the diagonal raised by the share `damping`."""
    size, root, move = len(gradient), hessian.copy(), gradient.copy()
    for i in range(size):
        root[i, i] *= 1 + damping
        for j in range(i + 1):
            for k in range(j):
                root[i, j] -= root[i, k] * root[j, k]
            if j < i:
                root[i, j] /= root[j, j]
                move[i] -= root[i, j] * move[j]
        root[i, i] = np.sqrt(max(root[i, i], 1e-6 * hessian[i, i] + 1e-9))
        move[i] /= root[i, i]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            move[i] -= root[j, i] * move[j]
        move[i] /= root[i, i]
    return move


@allocating
def _move(
    table: TuningTable, layout: Array, constants: Array, weights: Array, limits: Array, move: Array
) -> None:
    """Take a step, within the limits. A ramp stays inside its column's range, and never turns."""
    for term in range(len(weights)):
        weights[term] = min(max(weights[term] + move[term], limits[term, 0]), limits[term, 1])
    free = len(weights)
    if free == len(move):
        return
    for place in range(len(layout)):
        source, low, high = layout[place, SOURCE], constants[place, LOW], constants[place, HIGH]
        least, most, width = table.ranges[source, 0], table.ranges[source, 1], high - low
        if layout[place, IS_RAMP]:
            low = min(max(low + width * min(max(move[free], -1.0), 0.4), least), most)
            high = min(max(high + width * min(max(move[free + 1], -0.4), 1.0), least), most)
            if (high - low) / width > 0.1:
                constants[place, LOW], constants[place, HIGH] = low, high
            least, most, free = 0.0, 1.0, free + 2
        else:
            least, most = (least - low) / width, (most - low) / width
        if table.has_gaps[source]:
            constants[place, GAP] = min(max(constants[place, GAP] + move[free], least), most)
            free += 1
