"""What the site's own strict build does not check. `make docs` runs both."""

import tomllib

from manual import ROOT

DOCS = ROOT / "docs"


def pages_in(entry):
    if isinstance(entry, str):
        return [entry]
    parts = entry.values() if isinstance(entry, dict) else entry
    return [page for part in parts for page in pages_in(part)]


def test_the_navigation_has_every_page_once_and_no_other():
    navigation = tomllib.loads((ROOT / "zensical.toml").read_text("utf-8"))["project"]["nav"]
    pages = [page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")]
    assert sorted(pages_in(navigation)) == sorted(pages), "mend `nav` in zensical.toml"
