"""What can be known of a sweep before it runs, to tell it from another."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from graphflow.functions import describe_function
from graphflow.sweeps.grid import Axes


def identity(
    fn: Callable, axes: Axes, settings: Mapping[str, Any] | None
) -> dict[str, Any]:
    """The grid and the settings, as they read back from JSON."""
    described = describe_function(fn) if settings is None else dict(settings)
    return json.loads(json.dumps({"grid": axes, "settings": described}, default=_plain))


def _plain(value: Any) -> Any:
    return np.asarray(value).tolist() if hasattr(value, "__array__") else str(value)
