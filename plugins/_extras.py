"""Imports the libraries that are extras."""

import importlib

from harness import JobError


def require(extra: str, *modules: str) -> None:
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError as error:
        raise JobError(
            f"{error.name} is not installed; run: pip install 'rag-harness[{extra}]'"
        ) from error
