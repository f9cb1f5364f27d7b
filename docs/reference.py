"""MkDocs hooks that write the API reference: a page for each public package."""

import ast
import re
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

SOURCE = Path(__file__).parents[1] / "src" / "graphflow"
EXAMPLE = re.compile(r"^>>> .*(\n.+)*", re.M)
PAGE = """# `gf.{package}`

{note}

::: graphflow.{package}
    options:
      show_root_heading: false
      show_root_toc_entry: false
      members: {members}
"""


def imports(folder: Path) -> dict[str, bool]:
    """Each name that a package imports, and whether it is a submodule.

    A lazy package lists them in a stub, which mkdocstrings does not take for exports.
    """
    stub = folder / "__init__.pyi"
    tree = ast.parse((stub if stub.exists() else folder / "__init__.py").read_bytes())
    statements = (node for node in tree.body if isinstance(node, ast.ImportFrom))
    return {alias.name: not node.module for node in statements for alias in node.names}


TOP = imports(SOURCE)
PACKAGES = [name for name, is_module in TOP.items() if is_module]


def page(package: str) -> str:
    if not (SOURCE / package).is_dir():
        return PAGE.format(package=package, note="", members="null")
    found = imports(SOURCE / package)
    names = sorted(name for name, is_module in found.items() if not is_module)
    short = ", ".join(f"`gf.{name}`" for name in names if TOP.get(name) is False)
    note = short and f"Also at the top level: {short}."
    return PAGE.format(package=package, note=note, members=names)


def on_config(config: MkDocsConfig) -> None:
    section = next(item for item in config.nav if "API reference" in item)
    section["API reference"] = [{f"gf.{name}": f"api/{name}.md"} for name in PACKAGES]


def on_files(files: Files, config: MkDocsConfig) -> None:
    for name in PACKAGES:
        files.append(File.generated(config, f"api/{name}.md", content=page(name)))


class FenceExamples(griffe.Extension):
    """Markdown would take a doctest's >>> for a quotation."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = obj.docstring.value
            obj.docstring.value = EXAMPLE.sub(r"```python\n\g<0>\n```", text)
