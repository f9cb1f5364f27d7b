import gc
import os

import hypothesis
import jax
import pytest

# The command line would otherwise write to the user's cache.
jax.config.update("jax_enable_compilation_cache", False)

# On a GPU, workers and subprocesses must share the memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Tests are small, so compiling is most of their time. This halves it.
jax.config.update("jax_disable_most_optimizations", True)
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # For subprocesses.
if jax.__version_info__ < (0, 11):
    flags = os.environ.get("XLA_FLAGS", "")
    flags += " --xla_cpu_use_fusion_emitters=false"
    os.environ["XLA_FLAGS"] = f"{flags} --xla_cpu_parallel_codegen_split_count=1"
# Tracing makes many objects, and a source location for each operation.
gc.set_threshold(100_000, 20, 100)
jax.config.update("jax_traceback_in_locations_limit", 0)

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("data") and not os.environ.get("GRAPHFLOW_DATA"):
        pytest.skip("set GRAPHFLOW_DATA to a folder of datasets")


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield
