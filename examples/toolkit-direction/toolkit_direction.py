"""Wind direction as a kind of target: degrees on a circle, where 359 lies beside 1.

    toolkit fit winds.csv --target direction --fitness angular_error -o wind.model

Any model of numbers is trained twice, on the sine and on the cosine of the direction, and the
forecast is the angle of the two.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

import toolkit
from toolkit import Array, State

COMPONENTS = {"sine": np.sin, "cosine": np.cos}


def turn(start: Array, end: Array) -> Array:
    """The shortest way from one direction to another: up to 180 degrees, positive if clockwise."""
    return (end - start + 180) % 360 - 180


def angular_error(errors: toolkit.Errors) -> Array | float:
    """The mean angle between the forecast and the observed direction, in degrees."""
    return errors.mean(np.abs(turn(errors.observed, errors.predicted)))


@dataclass(frozen=True)
class Bearing(toolkit.Decision):
    """From a sine and a cosine to degrees."""

    kind = "bearing"

    def forecast(self, values: Array) -> Array:
        return np.degrees(np.arctan2(values[:, 0], values[:, 1])) % 360


@dataclass(frozen=True)
class ByComponents(toolkit.Model):
    """A model of numbers, trained once for each component."""

    name = "direction"

    inner: toolkit.Model

    @property
    def cross_fits(self) -> bool:
        return self.inner.cross_fits

    def train(self, task: toolkit.Task, optimizer: toolkit.Optimizer) -> toolkit.Fit:
        fits = {}
        for name, component in COMPONENTS.items():
            part = task.scored_by("se", component(np.radians(task.y)))
            part = replace(part, checkpoint=task.checkpoint and task.checkpoint.part(name))
            fits[name] = self.inner.train(part.with_share_of_time(2 - len(fits)), optimizer)
        weights = {
            f"{member} of the {name}": weight / 2
            for name, fit in fits.items()
            for member, weight in fit.result.weights.items()
        }
        return toolkit.Fit(
            state={name: fit.state for name, fit in fits.items()},
            result=replace(fits["cosine"].result, weights=weights, chosen=""),
            values=np.column_stack([fit.values for fit in fits.values()]),
        )

    def values(self, state: State, X: Array) -> Array:
        return np.column_stack([self.inner.values(state[name], X) for name in COMPONENTS])

    def member_values(self, state: State, X: Array) -> Array:
        return np.hstack([self.inner.member_values(state[name], X) for name in COMPONENTS])

    def migrated(self, state: State, migration: Callable[[State], State]) -> State:
        return {name: migration(state[name]) for name in COMPONENTS}

    def relies_on(self, state: State) -> list[str]:
        return [plugin for name in COMPONENTS for plugin in self.inner.relies_on(state[name])]


@dataclass(frozen=True)
class Direction(toolkit.Target):
    """A compass direction, in degrees clockwise from north."""

    name = "direction"
    default_fitness = "angular_error"
    decisions = (Bearing,)
    headline = ("mean_turn", "within_30")

    def encode(self, column: toolkit.Outcomes) -> Array:
        degrees = super().encode(column)
        if (stray := degrees[(degrees < -180) | (degrees > 360)]).size:
            raise toolkit.ToolkitError(
                f"{column.name!r} holds {stray[0]:g}, which is no direction in degrees. If it "
                f"means a calm or a variable wind, give --missing {stray[0]:g}."
            )
        return degrees % 360

    def as_numbers(self, y: Array) -> Array:
        return np.column_stack([component(np.radians(y)) for component in COMPONENTS.values()])

    def adapted(self, model: toolkit.Model) -> toolkit.Model:
        return ByComponents(model)

    def decide(
        self, task: toolkit.Task, values: Array, offered: toolkit.Decision | None
    ) -> toolkit.Decision:
        return Bearing()

    def difference(self, forecast: Array, other: Array) -> Array:
        return turn(other, forecast)

    def more_scores(
        self, sample: toolkit.Sample, forecast: toolkit.Forecast
    ) -> dict[str, toolkit.Resampled]:
        turns = turn(sample.y, forecast.scored)
        return {
            "mean_turn": sample.bootstrap.mean(turns, (-180, 180)),
            "within_30": sample.bootstrap.mean(1.0 * (np.abs(turns) <= 30), (0, 1)),
        }


@toolkit.hookimpl
def toolkit_targets() -> Iterator[toolkit.Target]:
    yield Direction()


@toolkit.hookimpl
def toolkit_fitness() -> Iterator[toolkit.Fitness]:
    # Naming this score selects the target.
    yield toolkit.ErrorScore(
        "angular_error", angular_error, target="direction", range=(0, 180), headline=True
    )
