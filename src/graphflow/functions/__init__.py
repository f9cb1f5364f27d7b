"""Fingerprints of functions and of what they capture."""

from graphflow.functions.description import (
    captured_generators,
    describe_function,
    describe_values,
)

__all__ = ["captured_generators", "describe_function", "describe_values"]
