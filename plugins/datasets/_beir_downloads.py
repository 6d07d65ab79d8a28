"""BEIR's public datasets. The checksums are those in its README."""

import sys
import zipfile
from pathlib import Path

from tqdm import tqdm

from harness import JobError
from harness.files import check_archive

OFFICIAL = "https://public.ukp.informatik.tu-darmstadt.de/thakur/BEIR/datasets"
MD5 = {
    "arguana": "8ad3e3c2a5867cdced806d6503f29b99",
    "climate-fever": "8b66f0a9126c521bae2bde127b4dc99d",
    "cqadupstack": "4e41456d7df8ee7760a7f866133bda78",
    "dbpedia-entity": "c2a39eb420a3164af735795df012ac2c",
    "fever": "5a818580227bfb4b35bb6fa46d9b6c03",
    "fiqa": "17918ed23cd04fb15047f73e6c3bd9d9",
    "hotpotqa": "f412724f78b0d91183a0e86805e16114",
    "msmarco": "444067daf65d982533ea17ebd59501e4",
    "nfcorpus": "a89dba18a62ef92f7d323ec890a0d38d",
    "nq": "d4d3d2e48787a744b6f6e691ff534307",
    "quora": "18fb154900ba42a600f84b839c173167",
    "scidocs": "38121350fc3a4d2f48850f6aff52e4a9",
    "scifact": "5f7d1de60b170fc8027bb7898e2efca1",
    "trec-covid": "ce62140cb23feb9becf6270d0d1fe6d1",
    "webis-touche2020": "46f650ba5a527fc69e0a6521c5a23563",
}
_LARGEST_ARCHIVE, _LARGEST_UNPACKED = 20 * 10**9, 100 * 10**9


class _LimitedBar(tqdm):  # type: ignore[type-arg]
    """Stops a download that is too large. pooch tells its size only to the progress bar."""

    def update(self, n: float | None = 1) -> bool | None:
        if max(self.total or 0, self.n) > _LARGEST_ARCHIVE:
            raise OSError(f"an archive may have {_LARGEST_ARCHIVE:,} bytes at most")
        return super().update(n)

    def __bool__(self) -> bool:
        return True  # tqdm is false without a total, and pooch would then not call the bar


def open_archive(archive: Path) -> zipfile.Path:
    check_archive(archive, _LARGEST_UNPACKED)
    return zipfile.Path(archive)


def download(id: str, mirror: str, md5: str | None, folder: Path) -> tuple[Path, str]:
    """The checked zip, and the part of it that an id such as `cqadupstack/android` names."""
    import pooch

    name, _, part = id.lower().partition("/")
    checksum = md5 or MD5.get(name)
    if not checksum or not name:
        ids = ", ".join(MD5)
        raise JobError(f"{id}: no such folder or file, and not one of BEIR's ids ({ids})")
    url = f"{mirror.rstrip('/')}/{name}.zip"
    pooch.get_logger().setLevel("WARNING")

    def fetch(*arguments: object) -> None:
        pause = 0.1 if sys.stderr.isatty() else 30  # a log keeps every bar that is drawn
        with _LimitedBar(unit="B", unit_scale=True, mininterval=pause) as bar:
            pooch.HTTPDownloader(progressbar=bar)(*arguments)

    try:
        saved = f"{name}-{checksum[:8]}.zip"
        file = pooch.retrieve(url, f"md5:{checksum}", saved, folder, downloader=fetch)
    except ValueError:
        problem = f"does not have the MD5 checksum {checksum}, so it was not kept"
        raise JobError(f"{url} {problem}") from None
    except OSError as error:
        raise JobError(f"{url} could not be downloaded: {error}") from error
    return Path(file), part
