"""A sentence-embedding model from a folder or from Hugging Face, run by ONNX Runtime."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.console import note
from harness.errors import JobError
from harness.job.schema import Endpoint

_UNSTATED_LENGTH = 1_000_000  # tokenizers that state no limit give a huge number
_PLAIN_MODULES = ("Transformer", "Pooling", "Normalize")
_POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}


class OnnxModel:
    def __init__(self, endpoint: Endpoint, folder: Path) -> None:
        # Read when these libraries are imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from tokenizers import Tokenizer

        self._name = endpoint.model_id
        name = "model_quantized.onnx" if endpoint.quantized else "model.onnx"
        self._folder = folder if folder.is_dir() else _snapshot(self._name, name)
        weights = _weights(self._folder, name)
        if weights is None:
            raise JobError(
                f"{self._name} has no onnx/{name} with a tokenizer.json; "
                "name an ONNX export, such as Xenova/all-MiniLM-L6-v2"
            )
        options = onnxruntime.SessionOptions()
        # One text on each core is faster than all cores on a padded batch.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        outputs = [node.name for node in self._session.get_outputs()]
        pooled = "sentence_embedding" in outputs and not endpoint.pooling
        self._output = "sentence_embedding" if pooled else outputs[0]
        self._pooling = None if pooled else self._stated_pooling(endpoint)
        self._lower_case = self._settings("sentence_bert_config.json").get("do_lower_case", False)
        length = self._length(endpoint)
        self._tokenizer = Tokenizer.from_file(str(self._folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(length)
        files = [*sorted(weights.parent.glob(f"{name}*")), self._folder / "tokenizer.json"]
        self.identity = (list(map(_checksum, files)), length, self._pooling, self._lower_case)

    def embed(self, text: str) -> tuple[NDArray[np.float32], int]:
        """A vector of length one, and the number of tokens read. Safe to call from threads."""
        tokens = self._tokenizer.encode(text.lower() if self._lower_case else text)
        columns = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        feed = {name: np.array([columns[name]], np.int64) for name in self._inputs}
        vector = self._session.run([self._output], feed)[0][0]
        if vector.ndim == 2:
            vector = vector[0] if self._pooling == "cls" else vector.mean(axis=0)
        return (vector / (np.linalg.norm(vector) or 1)).astype("<f4"), len(tokens.ids)

    def _settings(self, name: str) -> Any:
        path = self._folder / name
        return json.loads(path.read_bytes()) if path.exists() else {}

    def _length(self, endpoint: Endpoint) -> int:
        most = self._settings("tokenizer_config.json").get("model_max_length", _UNSTATED_LENGTH)
        if most >= _UNSTATED_LENGTH:
            most = self._settings("config.json").get("max_position_embeddings", 512)
        usual = self._settings("sentence_bert_config.json").get("max_seq_length") or most
        positions = self._settings("config.json").get("max_position_embeddings", most)
        if endpoint.max_length and endpoint.max_length > max(positions, usual):
            raise JobError(
                f"max_length is {endpoint.max_length}, but {self._name} takes {most} tokens"
            )
        return int(endpoint.max_length or usual)

    def _stated_pooling(self, endpoint: Endpoint) -> str:
        for module in self._settings("modules.json"):
            if not module["type"].endswith(_PLAIN_MODULES):
                raise JobError(
                    f"{self._name} has a {module['type']} layer that its ONNX file lacks"
                )
        if endpoint.pooling:
            return endpoint.pooling
        settings = self._settings("1_Pooling/config.json")
        if not settings:
            note(
                f"{self._name} does not state its pooling, so it is `mean`; BGE models need `pooling: cls`"
            )
            return "mean"
        flags = [key for key, on in settings.items() if key.startswith("pooling_mode_") and on]
        stated = settings.get("pooling_mode") or "+".join(
            _POOLINGS.get(flag, flag) for flag in flags
        )
        if stated not in _POOLINGS.values():
            raise JobError(f"{self._name} pools by {stated}; only mean and cls run locally")
        return str(stated)


def _weights(folder: Path, name: str) -> Path | None:
    found = [path for path in (folder / "onnx" / name, folder / name) if path.is_file()]
    return found[0] if found and (folder / "tokenizer.json").is_file() else None


def _snapshot(repository: str, name: str) -> Path:
    """The model's files. Once they are on disk, nothing is asked of the network."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    patterns = ["*.json", f"{name}*", f"onnx/{name}*"]
    try:
        try:
            folder = Path(
                snapshot_download(repository, allow_patterns=patterns, local_files_only=True)
            )
            if _weights(folder, name):
                return folder
        except LocalEntryNotFoundError:
            pass
        return Path(snapshot_download(repository, allow_patterns=patterns))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise JobError(
            f"{repository} is not a folder, and Hugging Face did not give it: {cause}"
        ) from error


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
