"""An estimator that is pickled takes along the plugins that another process could not find."""

import re
from collections.abc import Iterator
from typing import Any, Self

import cloudpickle
from sklearn.base import BaseEstimator

from toolkit.estimators.fitted.base import FittedModel
from toolkit.registry.catalogue import Packed, catalogue
from toolkit.registry.plugin import Plugin

_WORD = re.compile(r"[^\s:,;=+<>≤≥\[\]]+")


class PicklesItsPlugins(BaseEstimator, FittedModel):
    """The plugins that it brings serve it alone, and never enter the registry."""

    def _words(self) -> Iterator[str]:
        """Every word in its specs and requirements: a superset of the plugins that it names."""
        for value in [*self.get_params(deep=False).values(), vars(self).get("model_")]:
            for part in value if isinstance(value, list | tuple) else [value]:
                text = part.spec if isinstance(part, Plugin) else part
                if isinstance(text, str):
                    yield from _WORD.findall(f"{text} {text.lower()}")

    def __sklearn_clone__(self) -> Self:
        copy: Self = super().__sklearn_clone__()
        copy.__dict__.update(_brought=vars(self).get("_brought", {}), _is_clone=True)
        return copy

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # A search sends a clone to its worker first, and only there sets names in it.
        may_name_any = state.pop("_is_clone", False) and "state_" not in state
        names = None if may_name_any else set(self._words())
        brought: Packed = catalogue.pack(names) | state.get("_brought", {})
        state["_brought"] = {k: v for k, v in brought.items() if names is None or k[1] in names}
        objects = {key: state.pop(key) for key in list(state) if isinstance(state[key], Plugin)}
        return state | {"_objects": cloudpickle.dumps(objects)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        objects = cloudpickle.loads(state.pop("_objects"))
        super().__setstate__(state | objects)
