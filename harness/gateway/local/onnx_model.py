"""A sentence-embedding model from a folder or from Hugging Face, run by ONNX Runtime."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.core.console import note
from harness.core.errors import JobError
from harness.core.hashing import checksum
from harness.core.loops import LastingThreads
from harness.gateway.local.calls import LocalModel, Output
from harness.gateway.local.model_files import settings, snapshot
from harness.job.schema import Endpoint

if TYPE_CHECKING:
    from tokenizers import Encoding

UNSTATED_LENGTH = 1_000_000  # tokenizers that state no limit give a huge number
_PLAIN_MODULES = ("Transformer", "Pooling", "Normalize")
_POOLINGS = {
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_cls_token": "cls",
    "pooling_mode_lasttoken": "lasttoken",
}
_POOLED_TOKENS = {"mean": slice(None), "cls": slice(1), "lasttoken": slice(-1, None)}
_TOKEN_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
cores = LastingThreads(_CORES, "embedder")


class OnnxModel(LocalModel[str]):
    kind = "embed"
    threads = LastingThreads(_CORES, "batch")

    def __init__(self, endpoint: Endpoint, folder: Path | None) -> None:
        from tokenizers import Tokenizer

        self._name, name = endpoint.model_id, _file_name(endpoint)
        if folder is None or (weights := onnx_file(folder, name)) is None:
            raise JobError(
                f"{self._name} has no onnx/{name} with a tokenizer.json; "
                "name an ONNX export, such as Xenova/all-MiniLM-L6-v2"
            )
        self._settings = partial(settings, folder)
        self._session = open_session(weights)
        inputs = self._session.get_inputs()
        self._inputs = [node.name for node in inputs if node.name in _TOKEN_INPUTS]
        self._past = {
            node.name: self._empty_past(node) for node in inputs if node.name not in _TOKEN_INPUTS
        }
        outputs = [node.name for node in self._session.get_outputs()]
        pooled = "sentence_embedding" in outputs and not endpoint.pooling
        self._output = "sentence_embedding" if pooled else outputs[0]
        if self._output == "logits":
            raise JobError(
                f"{self._name} gives logits, not embeddings; name an export for feature extraction"
            )
        self._pooling = None if pooled else self._stated_pooling(endpoint)
        self._lower_case = self._settings("sentence_bert_config.json").get("do_lower_case", False)
        length = self._length(endpoint)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(length)
        files = [*sorted(weights.parent.glob(f"{name}*")), folder / "tokenizer.json"]
        self.identity = (list(map(checksum, files)), length, self._pooling, self._lower_case)

    def run(self, inputs: list[str]) -> list[Output]:
        return list(cores.map(self._embed, inputs))

    def _embed(self, text: str) -> Output:
        tokens = self._tokenizer.encode(text.lower() if self._lower_case else text)
        vector = infer(self._session, self._output, tokens, **self._past)
        if vector.ndim == 2:
            vector = vector[_POOLED_TOKENS[self._pooling or "mean"]].mean(axis=0)
        return (vector / (np.linalg.norm(vector) or 1)).astype("<f4").tobytes(), len(tokens.ids)

    def _empty_past(self, node: Any) -> np.ndarray[Any, Any]:
        """A decoder's export also takes what it computed for earlier tokens. There are none."""
        match node.shape:
            case [_, int(heads), _, int(size)] if (
                node.name.startswith("past_key_values.") and node.type in _FLOATS
            ):
                return np.zeros((1, heads, 0, size), _FLOATS[node.type])
        raise JobError(
            f"{self._name} takes an input '{node.name}', which the harness cannot fill; "
            "name the original model, with `backend: torch`"
        )

    def _length(self, endpoint: Endpoint) -> int:
        limit = self._settings("tokenizer_config.json").get("model_max_length", UNSTATED_LENGTH)
        if limit >= UNSTATED_LENGTH:
            limit = self._settings("config.json").get("max_position_embeddings", 512)
        usual = self._settings("sentence_bert_config.json").get("max_seq_length") or limit
        positions = self._settings("config.json").get("max_position_embeddings", limit)
        if endpoint.max_length and endpoint.max_length > max(positions, usual):
            raise JobError(
                f"max_length is {endpoint.max_length}, but {self._name} takes {limit} tokens"
            )
        return int(endpoint.max_length or usual)

    def _stated_pooling(self, endpoint: Endpoint) -> str:
        for module in self._settings("modules.json"):
            if not module["type"].endswith(_PLAIN_MODULES):
                raise JobError(
                    f"{self._name} has a {module['type']} layer that its ONNX file lacks; "
                    "set `backend: torch`"
                )
        if endpoint.pooling:
            return endpoint.pooling
        pooling = self._settings("1_Pooling/config.json")
        if not pooling and (self._past or "position_ids" in self._inputs):
            # Decoders seldom use the mean, and the wrong pooling would only show as low scores.
            raise JobError(
                f"{self._name} does not state its pooling; set `pooling` as its model card says, "
                "which for most decoders is `lasttoken`"
            )
        if not pooling:
            note(
                f"{self._name} does not state its pooling, so `mean` is used. That suits most "
                "models; for a BGE model, set `pooling: cls`"
            )
            return "mean"
        flags = [key for key, on in pooling.items() if key.startswith("pooling_mode_") and on]
        modes = [_POOLINGS.get(flag, flag) for flag in flags]
        stated = pooling.get("pooling_mode") or "+".join(modes)
        if stated not in _POOLINGS.values():
            raise JobError(f"{self._name} pools by {stated}, which needs `backend: torch`")
        return str(stated)


def open_session(model: Path | bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library is imported
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # One text on each core is faster than all cores on a padded batch.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def infer(session: Any, output: str, tokens: "Encoding", **other_inputs: Any) -> Any:
    columns = {
        "input_ids": tokens.ids,
        "attention_mask": tokens.attention_mask,
        "token_type_ids": tokens.type_ids,
        "position_ids": range(len(tokens.ids)),
    }
    wanted = columns.keys() & {node.name for node in session.get_inputs()}
    feed = {name: np.array([columns[name]], np.int64) for name in wanted}
    return session.run([output], feed | other_inputs)[0][0]


def onnx_file(folder: Path, name: str) -> Path | None:
    found = [path for path in (folder / "onnx" / name, folder / name) if path.is_file()]
    return found[0] if found and (folder / "tokenizer.json").is_file() else None


def onnx_folder(endpoint: Endpoint, folder: Path, fetch: bool = True) -> Path | None:
    """The model's folder, if it has an ONNX export."""
    name = _file_name(endpoint)
    if folder.is_dir():
        return folder if onnx_file(folder, name) else None
    patterns = ["*.json", f"{name}*", f"onnx/{name}*"]
    return snapshot(endpoint.model_id, patterns, lambda path: onnx_file(path, name), fetch)


def _file_name(endpoint: Endpoint) -> str:
    return "model_quantized.onnx" if endpoint.quantized else "model.onnx"
