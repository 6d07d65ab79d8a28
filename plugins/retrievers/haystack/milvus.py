"""The Milvus collection that a run works in. One that the harness did not make is never touched."""

import re
import shutil
import tempfile
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness import JobError, note
from harness.plugins.retrievers.haystack.environment import Secrets
from harness.plugins.retrievers.haystack.params import HaystackParams

# A collection property: Milvus Lite does not keep descriptions.
_MARK = "rag_harness"
_SECONDS_TO_CONNECT = 10
# The tasks of a job share one Lite server for a file; the last one to leave frees the file.
_lite_users: Counter[str] = Counter()


class Collection:
    def __init__(self, params: HaystackParams, secrets: Secrets, private: bool) -> None:
        self.name = params.get("milvus_collection_name") or "harness"
        if not re.fullmatch(r"[A-Za-z_]\w{0,239}", self.name, re.ASCII):
            raise JobError(
                "milvus_collection_name takes letters, digits and '_', and no digit first"
            )
        self._keep = params.get("keep_index", False)
        uri = _address(params)
        if self._keep and not uri:
            raise JobError("keep_index needs a place to keep it: set milvus_uri or milvus_host")
        self._scratch = None if uri and not private else tempfile.mkdtemp(prefix="harness-milvus-")
        self.uri = f"{self._scratch}/milvus.db" if self._scratch or not uri else uri
        self.is_lite = "://" not in self.uri
        self._credentials = {} if self.is_lite else _credentials(params)
        self._secrets = secrets
        self._mark = f"{'kept' if self._keep else 'temporary'} {uuid.uuid4().hex}"
        self._client: Any = None
        self._holds_lite = False

    def connect(self) -> None:
        from pymilvus import MilvusClient

        try:
            if self.is_lite:
                Path(self.uri).parent.mkdir(parents=True, exist_ok=True)
                _lite_users[self.uri] += 1
                self._holds_lite = True
            self._client = MilvusClient(self.uri, timeout=_SECONDS_TO_CONNECT, **self._credentials)
            mark = self._existing_mark()
        except Exception as error:
            cause = (
                "another process may be using it"
                if self.is_lite
                else getattr(error, "message", error)
            )
            raise JobError(f"cannot open Milvus at {self.uri}: {cause}") from error
        if self._keep and mark is not None and not mark.startswith("kept"):
            raise JobError(
                f"the collection {self.name} exists, and is not an index that the harness kept; "
                "choose another milvus_collection_name"
            )

    def make_room(self) -> None:
        """Just before indexing: replace an index that was kept, and step around anything else."""
        mark = self._existing_mark()
        if mark is not None and self._keep and mark.startswith("kept"):
            self._client.drop_collection(self.name)
        elif mark is not None:
            taken, self.name = self.name, f"{self.name}_{self._mark[-8:]}"
            note(f"the collection {taken} exists and is left as it is; this run uses {self.name}")

    def store_settings(self) -> dict[str, Any]:
        """For a `MilvusDocumentStore`. It ignores a host and a port, so it gets a `uri`."""
        secured = {
            name: value
            if name == "user"
            else self._secrets.reference(f"MILVUS_{name.upper()}", value)
            for name, value in self._credentials.items()
        }
        return {
            "connection_args": {"uri": self.uri, **secured},
            "collection_name": self.name,
            "collection_properties": {_MARK: self._mark},
            "drop_old": False,
        }

    def finish(self, vector_field: str, index_type: str) -> None:
        """Flush, which makes searching far faster, and check that the index is the one asked for."""
        if self._existing_mark() != self._mark:
            raise JobError(
                f"the index pipeline wrote nothing to {self.name}, or another run took it over"
            )
        self._client.flush(self.name)
        index = self._client.list_indexes(self.name, field_name=vector_field)[0]
        if self._client.describe_index(self.name, index)["index_type"] != index_type:
            raise JobError(f"Milvus refused to build a {index_type} index with these index_params")

    def close(self) -> None:
        if self._client:
            try:
                if not self._keep and self._existing_mark() == self._mark:
                    self._client.drop_collection(self.name)
            except Exception:
                note(f"the collection {self.name} at {self.uri} could not be removed")
            with suppress(Exception):
                self._client.close()
            self._client = None
        if self._holds_lite:
            self._holds_lite = False
            self._release_lite()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _release_lite(self) -> None:
        from milvus_lite.server_manager import server_manager_instance

        _lite_users[self.uri] -= 1
        if not _lite_users[self.uri]:
            server_manager_instance.release_server(self.uri)

    def _existing_mark(self) -> str | None:
        """None if there is no such collection, and "" if it is somebody else's."""
        if not self._client.has_collection(self.name):
            return None
        return str(self._client.describe_collection(self.name).get("properties", {}).get(_MARK, ""))


def _address(params: HaystackParams) -> str | None:
    uri, host, port = params.get("milvus_uri"), params.get("milvus_host"), params.get("milvus_port")
    if not uri and (host or port):
        host = host or "localhost"
        uri = f"{host if '://' in host else f'http://{host}'}:{port or 19530}"
    if uri and "://" not in uri:
        if not uri.endswith(".db"):
            raise JobError("milvus_uri is a URL, or a Milvus Lite file whose name ends in .db")
        return str(Path(uri).expanduser().absolute())
    if uri and "@" in uri:
        raise JobError(
            "the Milvus address must not hold credentials; use milvus_user and milvus_password"
        )
    return uri


def _credentials(params: HaystackParams) -> dict[str, str]:
    password = params.get("milvus_password")
    user = params.get("milvus_user") or (password and "root")
    given = {"user": user, "password": password, "token": params.get("milvus_token")}
    return {name: value for name, value in given.items() if value}
