"""Groups questions by subject, and names the groups."""

import asyncio
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np
import regex
from numpy.typing import NDArray
from pydantic import BaseModel, StringConstraints

from harness.core.console import note
from harness.core.display import one_line
from harness.core.errors import CallError, JobError
from harness.core.progress import progress
from harness.core.text import UNSPACED, folded
from harness.engine.stages.pool import BATCH, together
from harness.files.prompts import Prompt
from harness.gateway.chat import ChatModel
from harness.gateway.embedder import Embedder
from harness.gateway.models import Gateway
from harness.gateway.session import Session
from harness.job.schema import Endpoint, Job, Target

# As in the example job, so that the two share their cached vectors.
DEFAULT_EMBEDDER = Endpoint(
    format="local", model_id="Xenova/all-MiniLM-L6-v2", max_length=256, pooling="mean"
)
_MOST_BY_DEFAULT = 50
_STARTS = 10  # of k-means, which keeps the best
_MANY_QUESTIONS = 20_000  # above this there are fewer starts, to bound the time
_WORDS_IN_A_NAME = 3
_LONGEST_NAME = 60
_SHOWN_TO_THE_MODEL = 20
_LONGEST_SHOWN = 300
# Without spaces a word's ends are unknown, so every two neighbouring characters count as one.
_WORD = regex.compile(rf"(?=((?:[{UNSPACED}]\p{{M}}*){{2}}))\X|([^\W{UNSPACED}]{{2,}})")
_NOT_A_SUBJECT = regex.compile(r"[\d_]")  # an amount, an id, or a placeholder from `redact`


class _Name(BaseModel):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def find_themes(
    questions: Iterable[str],
    embedder: Endpoint,
    namer: Endpoint | None,
    *,
    count: int | None,
    seed: int,
    use_cache: bool,
) -> dict[str, list[str]]:
    """The texts of each theme by its name, the most typical first."""
    # Each text once, so that a question which is asked all the time does not pull a theme to it.
    texts = sorted({text for text in questions if text.strip()})
    if len(texts) < 2:
        raise JobError(f"themes need the texts of several questions, and the run has {len(texts)}")
    if count and count > len(texts):
        raise JobError(f"--count {count} is more than the run's {len(texts)} different questions")
    count = count or min(max(round(math.sqrt(len(texts) / 2)), 2), _MOST_BY_DEFAULT)
    with Session(use_cache=use_cache) as session:
        gateway = Gateway(session, Job.model_construct(tasks={}, target=Target()))
        chat = namer and gateway.chat(namer, "themes", "naming")
        model = gateway.embedder(embedder, "themes", "embedding")

        async def work() -> tuple[list[str], list[list[str]]]:
            members = await asyncio.to_thread(clusters, await _vectors(model, texts), count, seed)
            groups = [[texts[index] for index in group] for group in members]
            names = _own_words(groups)
            return (await _model_names(chat, groups, names) if chat else names), groups

        try:
            names, groups = asyncio.run(session.run(work()))
        except CallError as error:
            raise JobError(f"the questions could not be embedded: {error}") from error
    gateway.traffic.raise_if_refused()
    return dict(zip(_distinct(names), groups, strict=True))


def clusters(vectors: NDArray[np.float32], count: int, seed: int) -> list[list[int]]:
    """By k-means on the vectors' directions. Each lists its rows, nearest to its centre first."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize
    from threadpoolctl import threadpool_limits

    starts = min(math.ceil(_STARTS * _MANY_QUESTIONS / len(vectors)), _STARTS)
    means = KMeans(count, n_init=starts, random_state=seed)
    # Threads would add in an order that changes. The warning is that equal vectors leave fewer groups.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        distances = means.fit_transform(normalize(vectors))
    order = np.argsort(distances.min(axis=1), kind="stable")
    return [order[means.labels_[order] == label].tolist() for label in np.unique(means.labels_)]


async def _vectors(model: Embedder, texts: Sequence[str]) -> NDArray[np.float32]:
    parts = []
    with progress("embedding", len(texts)) as advance:
        for start in range(0, len(texts), BATCH):
            parts.append(await model.embed(texts[start : start + BATCH]))
            advance(len(parts[-1]))
    return np.concatenate(parts)


def _own_words(groups: Sequence[Sequence[str]]) -> list[str]:
    """For each group, the words that are both common in it and rare outside it."""
    from bm25s.stopwords import STOPWORDS_EN_PLUS

    stop_words = frozenset(STOPWORDS_EN_PLUS)
    counts = [Counter(word for text in group for word in _words(text)) for group in groups]
    overall: Counter[str] = Counter()
    for own in counts:
        overall.update(own)
    total, names = sum(map(len, groups)), []
    for group, own in zip(groups, counts, strict=True):
        weights = {
            word: times * math.log(times / len(group) / (overall[word] / total))
            for word, times in own.items()
            if word not in stop_words
        }
        chosen: list[str] = []
        for word in sorted(weights, key=lambda word: -weights[word]):
            if len(chosen) == _WORDS_IN_A_NAME or (chosen and weights[word] <= 0):
                break
            if not any(_are_alike(word, other) for other in chosen):
                chosen.append(word)
        names.append(", ".join(chosen) or group[0])
    return names


def _words(text: str) -> list[str]:
    found = (pair or word for pair, word in _WORD.findall(folded(text)))
    return [word for word in dict.fromkeys(found) if not _NOT_A_SUBJECT.search(word)]


def _are_alike(one: str, other: str) -> bool:
    """Such as card and cards, or verify and verified."""
    shorter = min(len(one), len(other))
    stem = shorter if shorter < 5 else max(shorter - 3, 5)
    return shorter > 2 and one[:stem] == other[:stem]


async def _model_names(
    model: ChatModel, groups: Sequence[Sequence[str]], own_words: Sequence[str]
) -> list[str]:
    names, errors = list(own_words), []

    async def name(number: int) -> None:
        # From the centre to the edge, so that the name fits more than the most typical questions.
        shown = groups[number][:: math.ceil(len(groups[number]) / _SHOWN_TO_THE_MODEL)]
        prompt = Prompt.bundled("theme").render(
            questions=[text[:_LONGEST_SHOWN] for text in shown], words=own_words[number]
        )
        try:
            names[number] = (await model.ask(prompt, _Name)).name
        except CallError as error:
            errors.append(error)

    with progress("naming", len(groups)) as advance:
        await together(range(len(groups)), name, advance)
    if errors:
        note(f"{len(errors)} of {len(groups)} themes are named by their own words: {errors[0]}")
    return names


def _distinct(names: Iterable[str]) -> list[str]:
    """A name is also a slice's value, so two themes must not share one."""
    taken: list[str] = []
    for name in (one_line(name, _LONGEST_NAME) for name in names):
        numbered = (f"{name} ({number})" for number in range(2, len(taken) + 2))
        taken.append(next(option for option in (name, *numbered) if option not in taken))
    return taken
