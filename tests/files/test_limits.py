"""Input past a stated limit is refused, by a process with a cap on its memory and CPU time."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import yaml
from support import job, samples_file

# The cap is on what the process may take after its imports.
CAPPED = """
import json, resource, sys
from pathlib import Path
import pooch
from harness.core.errors import JobError
from harness.api.run import run_job

pages = int(Path("/proc/self/statm").read_text().split()[0])
room = pages * resource.getpagesize() + 600_000_000
resource.setrlimit(resource.RLIMIT_AS, (room, room))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
messages = []
for name in sys.argv[1:]:
    try:
        run_job(Path(name), Path("out"))
    except JobError as error:
        messages.append(str(error))
print(json.dumps(messages))
"""


def huge(name, start):
    """Ten gigabytes that take no room on the disk."""
    with Path(name).open("w") as file:
        file.write(start)
        file.truncate(10**10)
    return name


def written(name, text):
    Path(name).write_text(text)
    return name


def zipped(name, files):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return name


def parquet(name, length):
    pd.DataFrame({"question": ["x" * length]}).to_parquet(name, compression="zstd")
    return name


def reading(format, path, **params):
    dataset = {"format": format, "path": path, "params": params}
    return written(f"{path}.{format}.yml", yaml.safe_dump(job(dataset, ["exact_match"])))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_what_is_past_a_limit_is_refused(server, monkeypatch):
    # The cap counts addresses, and glibc would reserve 64 MB of those for each thread, unused.
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")
    server.script = lambda call: (200, b"x" * 4096, {"Content-Length": 10**11})
    deep = written("deep.jsonl", '{"question": ' + "[" * 100_000 + "]" * 100_000 + "}")
    long = huge("long.jsonl", '{"question": "')
    unclosed = written("open.csv", 'question\n"' + ("x" * 9999 + "\n") * 2100)
    aliases = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12))
    record = "a record may have 20,000,000 characters at most"
    expected = {
        written("aliases.yml", f"k0: &k0 1\n{aliases}"): "more than 100,000 values",
        written("nested.yml", "k: " + "[" * 60 + "]" * 60): "50 levels",
        huge("huge.yml", "tasks:"): "1,000,000 characters",
        reading("samples", long): f"long.jsonl:1: {record}",
        reading("ragas", long): f"long.jsonl:1: {record}",
        reading("ragas", huge("long.csv", "question\n")): f"long.csv:2: {record}",
        reading("ragas", unclosed): f"open.csv:2: {record}",
        reading("ragas", parquet("long.parquet", 20_000_001)): f"long.parquet: row 1: {record}",
        reading("ragas", parquet("huge.parquet", 81_000_000)): f"bytes each; {record}",
        reading("samples", deep): "more than 200 levels",
        reading("ragas", deep): "more than 200 levels",
        reading("ragas", huge("big.json", "[\n")): "500,000,000 bytes at most",
        reading("squad", "big.json"): "500,000,000 bytes at most",
        reading("beir", zipped("bomb.zip", {"queries.jsonl": "\n" * 11_000_000})): "unpacks to 11,",
        reading("table", zipped("bomb.xlsx", {"xl/sheet.xml": " " * 11_000_000})): "unpacks to 11,",
        reading("table", "aliases.yml"): "more than 500,000 values",
        reading("table", "huge.yml"): "5,000,000 characters",
        reading("beir", "scifact", mirror=server.root): "20,000,000,000 bytes at most",
    }
    done = subprocess.run([sys.executable, "-c", CAPPED, *expected], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for message, wanted in zip(json.loads(done.stdout), expected.values(), strict=True):
        assert wanted in message
    assert not list(Path("cache/datasets").iterdir())


def test_a_record_that_is_just_shallow_enough_comes_out_whole(run):
    nested = json.loads("[" * 198 + "]" * 198)
    rows = [{"query": "q", "answer": "a", "references": ["a"], "metadata": {"deep": nested}}]
    [sample] = run(job(samples_file(rows), ["exact_match"])).samples()
    assert sample["metadata"]["deep"] == nested
