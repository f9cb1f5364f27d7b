"""What every command shares: how it parses, how it fails, and the compilation cache."""

import importlib.metadata
import sys
from collections.abc import Sequence
from typing import NoReturn

import cyclopts


def application(name: str, help: str | None = None) -> cyclopts.App:
    return cyclopts.App(
        name=name,
        help=help,
        help_format="plaintext",
        version=lambda: importlib.metadata.version("graphflow-jax"),
        default_parameter=cyclopts.Parameter(consume_multiple=1, negative=()),
        result_action="return_value",
    )


def run(app: cyclopts.App, arguments: Sequence[str] | None = None) -> None:
    """Bad input ends in one line and a non-zero status, without a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (cyclopts.CycloptsError, ValueError, OSError) as error:
        fail(str(error), status=2)


def fail(message: str, status: int = 1) -> NoReturn:
    print("error:", *message.split(), file=sys.stderr)
    sys.exit(status)


def cache_compiled_programs() -> None:
    """Let the next run reuse what JAX compiles, unless the user has chosen a folder."""
    import jax
    import pooch

    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = pooch.os_cache("graphflow") / "jax"
        jax.config.update("jax_compilation_cache_dir", str(folder))
