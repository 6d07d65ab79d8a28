"""Answered calls, kept in SQLite so that none is paid for twice."""

import itertools
import json
import sqlite3
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from harness.core.environment import variables
from harness.core.errors import JobError

FORMAT_VERSION = 1
_TABLES = f"""
CREATE TABLE IF NOT EXISTS calls (
    key BLOB PRIMARY KEY, kind TEXT, model TEXT, created REAL,
    calls REAL, prompt_tokens REAL, completion_tokens REAL, latency_ms REAL, reply BLOB
);
CREATE TABLE IF NOT EXISTS unfinished_runs (job BLOB PRIMARY KEY, run TEXT);
PRAGMA user_version = {FORMAT_VERSION};
"""
# Tables of their own, which the first release can ignore. That release replaces a call without its
# rows in these, so they count only if `created` is the same.
_LATER_TABLES = """
CREATE TABLE IF NOT EXISTS notes (key BLOB PRIMARY KEY, created REAL, notes TEXT);
CREATE TABLE IF NOT EXISTS token_parts (
    key BLOB PRIMARY KEY, created REAL, cache_read REAL, cache_write REAL, reasoning REAL
);
"""
TOKEN_PARTS = ("cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
token_parts = attrgetter(*TOKEN_PARTS)
_ENTRY_COLUMNS = attrgetter("calls", "prompt_tokens", "completion_tokens", "latency_ms", "reply")
_KEYS_PER_QUERY = 500
_SYNCHRONOUS = "NORMAL"  # a commit survives the death of the process without waiting for the disk


@dataclass(frozen=True, slots=True)
class Entry:
    """A reply and what it took. One text of a batch has its share of the call and the tokens."""

    reply: bytes
    calls: float
    prompt_tokens: float
    completion_tokens: float
    latency_ms: float | None  # a reply from a provider's batch API has none
    notes: tuple[str, ...] = ()  # shown in every run that uses the reply
    cache_read_tokens: float = 0
    cache_write_tokens: float = 0
    reasoning_tokens: float = 0


def cache_folder() -> Path:
    """The folder for cached calls and downloaded datasets."""
    chosen = variables().get("HARNESS_CACHE_DIR")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("rag-harness")


def cache_path() -> Path:
    return cache_folder() / "calls.sqlite"


class KeySet:
    """A set of keys, held in a temporary file because a large corpus has millions."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE keys (key BLOB PRIMARY KEY) WITHOUT ROWID")
        weakref.finalize(self, self._db.close)

    def add(self, key: bytes) -> bool:
        """True if it is new."""
        return bool(self._db.execute("INSERT OR IGNORE INTO keys VALUES (?)", (key,)).rowcount)

    def __contains__(self, key: bytes) -> bool:
        return bool(self._db.execute("SELECT 1 FROM keys WHERE key = ?", (key,)).fetchone())


class Cache:
    """With no path, it is a temporary file. `fallback` is read too, but never written."""

    def __init__(self, path: Path | None, fallback: "Cache | None" = None) -> None:
        self._path, self._fallback = path, fallback
        with self._explained():
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(mode=0o600)  # replies quote the user's documents
            self._db = sqlite3.connect(path or "", timeout=60, check_same_thread=False)
            if path is None:
                self._db.executescript(_TABLES + _LATER_TABLES)
                return
            # SQLite does not wait for another process when it changes the journal mode.
            with FileLock(path.with_suffix(".lock")):
                self._db.execute(f"PRAGMA synchronous = {_SYNCHRONOUS}")
                version = self._db.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT_VERSION:
                    problem = f"{path} was written by a later release"
                    raise JobError(f"{problem}; upgrade, or pass --no_cache")
                if version == 0:
                    self._db.executescript(f"PRAGMA journal_mode = WAL; {_TABLES}")
                self._db.executescript(_LATER_TABLES)

    def get(self, keys: Iterable[bytes]) -> dict[bytes, Entry]:
        found: dict[bytes, Entry] = {}
        remaining = iter(keys)
        while batch := list(itertools.islice(remaining, _KEYS_PER_QUERY)):
            found |= self._fallback.get(batch) if self._fallback else {}
            rows = self._run(
                "SELECT key, reply, calls, prompt_tokens, completion_tokens, latency_ms, notes, "
                "cache_read, cache_write, reasoning FROM calls LEFT JOIN notes USING (key, created) "
                "LEFT JOIN token_parts USING (key, created) "
                f"WHERE key IN ({','.join('?' * len(batch))})",
                *batch,
            )
            for key, reply, calls, prompt, completion, latency, notes, *parts in rows:
                messages = tuple(json.loads(notes)) if notes else ()
                parts = [part or 0 for part in parts]
                found[key] = Entry(reply, calls, prompt, completion, latency, messages, *parts)
        return found

    def put(self, kind: str, model: str, entries: Mapping[bytes, Entry]) -> None:
        now = time.time()
        rows = [(key, kind, model, now, *_ENTRY_COLUMNS(entry)) for key, entry in entries.items()]
        notes = [
            (key, now, json.dumps(entry.notes)) for key, entry in entries.items() if entry.notes
        ]
        parts = [(key, now, *token_parts(entry)) for key, entry in entries.items()]
        parts = [row for row in parts if any(row[2:])]
        with self._explained(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO calls VALUES (?,?,?,?,?,?,?,?,?)", rows)
            self._db.executemany("INSERT OR REPLACE INTO notes VALUES (?,?,?)", notes)
            self._db.executemany("INSERT OR REPLACE INTO token_parts VALUES (?,?,?,?,?)", parts)

    def unfinished_run(self, job: bytes) -> str | None:
        """The id that `start_run` gave this job, until `finish_run`."""
        rows = (self._fallback or self)._run("SELECT run FROM unfinished_runs WHERE job = ?", job)
        return str(rows[0][0]) if rows else None

    def start_run(self, job: bytes, run: str) -> None:
        self._run("INSERT OR REPLACE INTO unfinished_runs VALUES (?, ?)", job, run)

    def finish_run(self, job: bytes) -> None:
        self._run("DELETE FROM unfinished_runs WHERE job = ?", job)

    def contents(self) -> list[dict[str, Any]]:
        columns = ("kind", "model", "entries", "tokens", "bytes", "oldest", "newest")
        rows = self._run(
            "SELECT kind, model, count(*), CAST(round(sum(prompt_tokens + completion_tokens)) AS INT),"
            " sum(length(reply)), date(min(created), 'unixepoch'), date(max(created), 'unixepoch')"
            " FROM calls GROUP BY kind, model"
        )
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def clear(self, older_than_seconds: float) -> int:
        """Remove entries, give the space back, and say how many went."""
        before = self._db.total_changes
        self._run("DELETE FROM calls WHERE created <= ?", time.time() - older_than_seconds)
        removed = self._db.total_changes - before
        for table in ("notes", "token_parts"):
            self._run(f"DELETE FROM {table} WHERE key NOT IN (SELECT key FROM calls)")
        self._run("VACUUM")
        self._run("PRAGMA wal_checkpoint(TRUNCATE)")
        return removed

    def close(self) -> None:
        self._db.close()
        if self._fallback:
            self._fallback.close()

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._explained(), self._db:
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise JobError(
                f"the cache {self._path or '(temporary)'} cannot be used: {error}. "
                "Delete it, set HARNESS_CACHE_DIR to another folder, or pass --no_cache"
            ) from error


def open_cache(use_cache: bool, dry_run: bool = False) -> Cache:
    if use_cache and not dry_run:
        return Cache(cache_path())
    # A temporary cache still makes sure that equal calls are made once within the run.
    return Cache(None, Cache(cache_path()) if use_cache and cache_path().exists() else None)
