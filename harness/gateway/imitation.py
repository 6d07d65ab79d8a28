"""Made-up replies for a dry run, so that each step leads to the next as it would for real."""

import json
import random
import re
from typing import Any

import numpy as np

from harness.core.records import Json
from harness.gateway.remote.schemas import counts_in
from harness.gateway.traffic.usage import estimated_tokens

_ITEMS_IN_A_LIST = 3
_WORDS_IN_A_FIELD, _WORDS_IN_AN_ANSWER = 12, 30
_VECTOR_SIZE = 8


def chat_reply(prompt: str, schema: Json | None) -> Json:
    rng = random.Random(prompt)
    words = re.findall(r"\w{1,12}", prompt) or ["text"]
    counts = counts_in(prompt)

    def sentence(length: int) -> str:
        return " ".join(rng.choices(words, k=length)).capitalize() + "."

    def filled(part: Json, name: str = "") -> Any:
        if "enum" in part:
            return rng.choice(part["enum"])
        if "anyOf" in part:
            return filled(part["anyOf"][0])
        if name in counts and "n" in part.get("items", {}).get("properties", {}):
            return [filled(part["items"]) | {"n": n + 1} for n in range(counts[name])]
        if "items" in part:
            return [filled(part["items"]) for _ in range(_ITEMS_IN_A_LIST)]
        if "properties" in part:
            return {key: filled(field, key) for key, field in part["properties"].items()}
        constants = {"integer": 1, "number": 1, "boolean": True, "null": None}
        return constants.get(part.get("type", ""), sentence(_WORDS_IN_A_FIELD))

    if schema:
        text = json.dumps(filled(schema), ensure_ascii=False)
    else:
        text = " ".join(f"{sentence(_WORDS_IN_AN_ANSWER // 2)[:-1]} [{n}]." for n in (1, 2))
    usage = {
        "prompt_tokens": estimated_tokens(prompt + (json.dumps(schema) if schema else "")),
        "completion_tokens": estimated_tokens(text),
    }
    return {"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": usage}


def vector(key: bytes, size: int = _VECTOR_SIZE) -> list[float]:
    return list(np.random.default_rng(list(key)).standard_normal(size))
