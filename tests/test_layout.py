"""What each folder may import, as docs/architecture.md has it, and that the image's lock is current."""

import ast
import re
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

import harness

ROOT = Path(__file__).parents[1]
OUTER = ("harness.launchers", "harness.plugins", "harness.templates")


def imports(source, package):
    """Each dotted name that is imported, or taken from `harness` as an attribute."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                yield from (it.name for it in names)
            case ast.ImportFrom(module, names, level):
                base = resolve_name("." * level + (module or ""), package)
                yield from (f"{base}.{it.name}" for it in names)
            case ast.Attribute(ast.Name("harness"), name):
                yield f"harness.{name}"


def is_within(name, *packages):
    return any(f"{name}.".startswith(f"{it}.") for it in packages)


def is_public(name):
    return name.removeprefix("harness.") in ("harness", *harness.__all__)


MAY_IMPORT = {
    "harness": lambda name: not is_within(name, *OUTER),
    "launchers": lambda name: not is_within(name, "harness.plugins", "harness.templates"),
    "plugins": lambda name: is_public(name) or is_within(name, "harness.plugins"),
    "examples": lambda name: is_public(name) or is_within(name, "harness.testing"),
}


def forbidden(folder, source, package):
    names = imports(source, package)
    return [it for it in names if is_within(it, "harness") and not MAY_IMPORT[folder](it)]


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_what_it_may(folder):
    found = {}
    for path in (ROOT / folder).rglob("*.py"):
        package = ".".join(path.relative_to(ROOT).parts[:-1])
        package = package if folder == "harness" else f"harness.{package}"
        found[path] = forbidden(folder, path.read_text("utf-8"), package)
    assert found and {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("folder", "source"),
    [
        ("harness", "def late():\n    from harness import plugins"),
        ("launchers", "import harness.plugins.metrics"),
        ("plugins", "from harness.errors import JobError"),
        ("plugins", "from .. import registry"),
        ("plugins", "import harness\nharness.registry"),
    ],
)
def test_a_wrong_import_is_seen(folder, source):
    assert forbidden(folder, source, "harness.plugins")


def test_templates_hold_no_code():
    [only] = (ROOT / "templates").rglob("*.py")
    assert [type(it) for it in ast.parse(only.read_text("utf-8")).body] == [ast.Expr]


def test_the_images_lock_has_every_dependency_and_only_pins():
    locked = (ROOT / "docker/requirements.txt").read_text("utf-8").splitlines()
    assert [it for it in locked if not re.fullmatch(r"[\w.-]+==[\w.]+", it)] == []
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed = {re.sub(r"\[.*\]", "", it).lower() for it in project["dependencies"]}
    assert needed - set(locked) == set(), "run `make lock`"
