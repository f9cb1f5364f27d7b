"""Fingerprints of functions and of what they capture."""

from graphflow.functions.contents import RANDOM_STATE
from graphflow.functions.description import describe_function, describe_values

__all__ = ["RANDOM_STATE", "describe_function", "describe_values"]
