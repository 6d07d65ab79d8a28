"""Imports the user's own function, chain or engine, and the libraries that are extras."""

import importlib
import importlib.util
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from harness import GeneratorSetup, JobError


def load_object(setup: GeneratorSetup, reference: str) -> Any:
    """`package.module:name` or `path/to/file.py:name`."""
    module, _, name = reference.rpartition(":")
    if not (module and name):
        raise JobError(f"'{reference}' must be module:name or file.py:name")
    if module.endswith(".py"):
        file = setup.find(module)
        if not file.is_file():
            raise JobError(f"{file}: no such file")
        module, folder = file.stem, file.parent
    else:
        top = module.partition(".")[0]
        file = next((it for it in map(setup.find, (f"{top}.py", top)) if it.exists()), Path(top))
        folder = file.parent
    # As for a script, so that the module can import its neighbours.
    sys.path.insert(0, str(folder.resolve()))
    importlib.invalidate_caches()
    try:
        loaded = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise JobError(f"{module} cannot be imported: {type(error).__name__}: {error}") from error
    origin = Path(getattr(loaded, "__file__", None) or "")
    if file.is_file() and origin.resolve() != file.resolve():
        raise JobError(
            f"{file}: another module named '{module}' is already loaded; rename the file"
        )
    try:
        return reduce(getattr, name.split("."), loaded)
    except AttributeError:
        raise JobError(f"{module} has no '{name}'") from None


def require(extra: str, *modules: str) -> None:
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError as error:
        raise JobError(
            f"{error.name} is not installed; run: pip install 'rag-harness[{extra}]'"
        ) from error
