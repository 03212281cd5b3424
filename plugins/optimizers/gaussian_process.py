"""Gaussian process regression, with a kernel that suits the neighbourhood of a minimum."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from toolkit import Array

_JITTER = 1e-11  # of each point's own variance
_ITERATIONS = 12
_SHIFTS = (1e3, 3.0, 0.5, 0.1, 0.02)  # of the logarithm: the first leaves costs as they are


class _Prior(NamedTuple):
    """A normal distribution of a hyperparameter's logarithm, and its limits."""

    mean: float
    deviation: float
    low: float
    high: float


_DISPARITY = 0.7
_FREQUENCY = _Prior(0, 1, -3, 3)
_AMPLITUDE = _Prior(0, 4, -18, 8)
_NOISE = _Prior(-8, 6, -24, 6)


class GaussianProcess:
    """A quadratic trend, a Matérn 5/2 kernel and noise, for inputs of about unit spread.

    Parameters
    ----------
    inputs : array
        A row for each point.
    outputs : array
        A row for each point. Its columns share the kernel, and each has its own scale.
    hyperparameters : array
        The logarithms of each input's relevance (one over its length), and then of the Matérn
        kernel's frequency, its variance and that of the noise.
    """

    def __init__(self, inputs: Array, outputs: Array, hyperparameters: Array) -> None:
        size, dimensions = inputs.shape
        self.inputs, self.outputs, self.hyperparameters = inputs, outputs, hyperparameters
        self.relevance = np.exp(hyperparameters[:-3]) / np.sqrt(dimensions)
        self._frequency, self._amplitude, self._noise = np.exp(hyperparameters[-3:])
        self._scaled = inputs * self.relevance
        self._parts = self._kernel_parts(self._scaled)
        covariance = self._covariance(*self._parts)
        covariance.flat[:: size + 1] += self._noise + _JITTER * covariance.diagonal()
        factor, _ = lapack.dpotrf(covariance, lower=True)
        self._half_log_determinant = np.log(factor.diagonal()).sum()
        self._whitener, _ = lapack.dtrtri(factor, lower=True)
        self._means = outputs.mean(axis=0)
        whitened = self._whitener @ (outputs - self._means)
        self._variances, self._weights = _variances(whitened), self._whitener.T @ whitened

    @property
    def noise_share(self) -> float:
        """The variance of the noise, over that of the first output."""
        return float(self._noise * self._variances[0] / (self.outputs[:, 0].var() or np.inf))

    def means(self, inputs: Array) -> Array:
        covariances = self._covariance(*self._kernel_parts(inputs * self.relevance))
        return np.asarray(self._means + covariances @ self._weights)

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """Give the means and standard deviations of the outputs, without their noise."""
        scaled = inputs * self.relevance
        covariances = self._covariance(*self._kernel_parts(scaled))
        whitened = covariances @ self._whitener.T
        prior = np.square(1 + np.vecdot(scaled, scaled)) + self._amplitude
        shares = np.maximum(prior - np.vecdot(whitened, whitened), _JITTER)
        return self._means + covariances @ self._weights, np.sqrt(np.outer(shares, self._variances))

    def believing(self, inputs: Array) -> Self:
        """Take the predictions at some points as observed, so that they are no longer in doubt."""
        outputs = np.vstack([self.outputs, self.means(inputs)])
        believer = type(self)(np.vstack([self.inputs, inputs]), outputs, self.hyperparameters)
        believer._variances = self._variances
        return believer

    def misfits(self, outputs: Array) -> Array:
        """Give the negative log-likelihood of each column, but for a constant."""
        variances = _variances(self._whitener @ (outputs - outputs.mean(axis=0)))
        return np.asarray(len(outputs) / 2 * np.log(variances) + self._half_log_determinant)

    def loss_and_gradient(self) -> tuple[float, Array]:
        """Give the columns' mean misfit, and its slope by each hyperparameter."""
        scaled, (linear, distances, decay) = self._scaled, self._parts
        weights = self._weights / np.sqrt(self._variances)
        # Twice the loss's derivative by each covariance.
        slopes = self._whitener.T @ self._whitener - weights @ weights.T / weights.shape[1]
        pulls = slopes * (1 + distances) * decay * (5 / 3 * self._frequency**2)
        by_distance = (scaled * (pulls @ scaled - pulls.sum(axis=1)[:, np.newaxis] * scaled)).sum(0)
        by_trend = 2 * (scaled * ((slopes * linear) @ scaled)).sum(axis=0)
        by_amplitude = np.vdot(slopes, _matern(distances, decay)) / 2
        by_noise = slopes.trace() * self._noise / 2
        gradient = np.append(by_distance + by_trend, [by_distance.sum(), by_amplitude, by_noise])
        return float(self.misfits(self.outputs).mean()), gradient

    def _kernel_parts(self, scaled: Array) -> tuple[Array, Array, Array]:
        distances = cdist(scaled, self._scaled) * (np.sqrt(5) * self._frequency)
        return 1 + scaled @ self._scaled.T, distances, self._amplitude * np.exp(-distances)

    @staticmethod
    def _covariance(linear: Array, distances: Array, decay: Array) -> Array:
        return np.asarray(linear * linear + _matern(distances, decay))


class Model:
    """A Gaussian process in axes of its own, which keeps its hyperparameters from fit to fit.

    `disparity` is the expected deviation of the logarithms of the inputs' relevances.
    """

    process: GaussianProcess

    def __init__(self, centre: Array, axes: Array, disparity: float = _DISPARITY) -> None:
        self.centre, self.axes = centre, axes
        relevances = [_Prior(0, disparity, -4, 3)] * len(centre)
        self._priors = np.array([*relevances, _FREQUENCY, _AMPLITUDE, _NOISE], float)
        self._hyperparameters = self._priors[:, 0].copy()

    def fit(self, features: Array, outputs: Array) -> None:
        self.process = GaussianProcess(self._inputs(features), outputs, self._hyperparameters)

    def tune(self) -> None:
        """Climb from the present hyperparameters towards the most probable."""
        process_with = partial(GaussianProcess, self.process.inputs, self.process.outputs)
        (means, deviations), bounds = self._priors[:, :2].T, self._priors[:, 2:]

        def posterior(logs: Array) -> tuple[float, Array]:
            loss, gradient = process_with(logs).loss_and_gradient()
            scores = (logs - means) / deviations
            return loss + scores @ scores / 2, gradient + scores / deviations

        start, options = self._hyperparameters, {"maxfun": _ITERATIONS, "ftol": 1e-3}
        best = minimize(posterior, start, jac=True, bounds=bounds, options=options)  # by L-BFGS-B
        self._hyperparameters, self.process = best.x, process_with(best.x)

    def means(self, features: Array) -> Array:
        return self.process.means(self._inputs(features))

    def predict(self, features: Array) -> tuple[Array, Array]:
        return self.process.predict(self._inputs(features))

    def believe(self, features: Array) -> None:
        if len(features):
            self.process = self.process.believing(self._inputs(features))

    def _inputs(self, features: Array) -> Array:
        return np.asarray((features - self.centre) @ self.axes)


class CostModel(Model):
    """Models the logarithm of a cost's height above a floor, which tames the few that are huge.

    It starts from what an `earlier` model learned, as far as that holds in other axes.
    """

    def __init__(
        self, centre: Array, axes: Array, disparity: float = _DISPARITY, earlier: Self | None = None
    ) -> None:
        super().__init__(centre, axes, disparity)
        self._shift: float = earlier._shift if earlier else _SHIFTS[1]
        if earlier:  # but not from an extreme, where the likelihood is flat
            self._hyperparameters[-3:] = earlier._hyperparameters[-3:].clip([-1, -10, -16], 2)

    def fit(self, features: Array, outputs: Array) -> None:
        self._least = outputs.min()
        heights = outputs - self._least
        self._usual = np.median(heights[heights > 0]) if heights.any() else 1.0
        super().fit(features, np.log1p(heights / self._usual / self._shift)[:, np.newaxis])

    def learn(self, features: Array, costs: Array) -> float:
        """Tune the kernel and take the likeliest floor, for the next `fit`. Give their misfit."""
        self.fit(features, costs)
        self.tune()
        logs = np.log1p(np.outer((costs - self._least) / self._usual, np.reciprocal(_SHIFTS)))
        stretches = (logs + np.log(_SHIFTS)).sum(axis=0)  # each warp's Jacobian
        misfits = self.process.misfits(logs) + stretches
        self._shift = _SHIFTS[misfits.argmin()]
        return float(misfits.min())

    def costs(self, features: Array, optimism: float) -> Array:
        """Predict, less so many standard deviations, and undo the logarithm."""
        means, deviations = self.predict(features) if optimism else (self.means(features), 0)
        heights = (
            np.expm1(np.minimum(means - optimism * deviations, 100)) * self._shift * self._usual
        )
        return np.asarray(self._least + heights)


def _matern(distances: Array, decay: Array) -> Array:
    return (1 + distances * (1 + distances / 3)) * decay


def _variances(whitened: Array) -> Array:
    """Give the likeliest scale of each column. That of a constant one is next to nothing."""
    return np.asarray(np.maximum(np.square(whitened).mean(axis=0), 1e-100))
