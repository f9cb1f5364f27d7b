"""Fingerprints of functions and of what they capture."""

from graphflow.functions.description import describe_function, describe_values

__all__ = ["describe_function", "describe_values"]
