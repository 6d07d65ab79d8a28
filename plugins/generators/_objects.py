"""Imports the user's own function, chain or engine, and the libraries that are extras."""

import importlib
from typing import Any

import harness
from harness import GeneratorSetup, JobError


def load_object(setup: GeneratorSetup, reference: str) -> Any:
    return harness.load_object(reference, setup.find)


def require(extra: str, *modules: str) -> None:
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError as error:
        raise JobError(
            f"{error.name} is not installed; run: pip install 'rag-harness[{extra}]'"
        ) from error
