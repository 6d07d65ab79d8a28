"""Reads a report.html without a browser."""

import base64
import gzip
import json
from pathlib import Path

from bs4 import BeautifulSoup


class Page:
    def __init__(self, path="out/report.html"):
        self.html = BeautifulSoup(Path(path).read_text("utf-8"), "html.parser")
        self.data = json.loads(self.html.find(id="data").string)
        self.task = self.data["tasks"][0]

    def block(self, name):
        packed = self.html.find(id=f"block-{name}").string
        return json.loads(gzip.decompress(base64.b64decode(packed)))

    def texts(self, selector):
        return [" ".join(found.get_text().split()) for found in self.html.select(selector)]
