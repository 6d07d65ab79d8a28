import socket
import sys
from pathlib import Path

import hypothesis
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import beir_folder, job, model, write_jsonl
from tokenizers import Tokenizer, models, pre_tokenizers

from harness import Document, Sample
from harness.engine.stages.chunking import chunker
from harness.engine.stages.corpus import Corpus
from harness.job.schema import Chunking
from harness.plugins.metrics.evidence import evidence_recall

KEY = "pipeline.retriever.pipeline.chunking"
OWN = """
def by_characters(text, size, overlap):
    return [text[start : start + size] for start in range(0, len(text), size - overlap)]

def by_words(text, size, overlap):
    words = text.lower().split()
    return (" ".join(words[start : start + size]) for start in range(0, len(words), size - overlap))

def by_stops(text):
    return text.split(". ")

def titled(text):
    return [f"Guide: {line}" for line in text.splitlines()]

def one_text(text):
    return text

def fails(text):
    return 1 / 0
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The user's chunkers, and a tokenizer with a token for each byte that pads and cuts."""
    folder = tmp_path_factory.mktemp("chunkers")
    (folder / "chunkers.py").write_text(OWN)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=50)
    tokenizer.save(str(folder / "tokenizer.json"))
    yield folder
    sys.modules.pop("chunkers", None)


def cut(text, files=Path(), **settings):
    return [chunk for chunk, _ in chunker(Chunking(**settings), files.joinpath)(text)]


def searched(chunking, text="Gate four shuts. Boats sail hourly.", quote="shuts. Boats", **more):
    corpus = {"a": text, "b": "Tea is hot. No milk."}
    beir_folder(corpus, {}, {})
    write_jsonl("q.jsonl", [{"query": "gate boats", "source_id": "a", "source_quote": quote}])
    dataset = {"format": "open_rag_eval", "path": "q.jsonl", "corpus": "data"}
    retriever = {"type": "bm25", "chunking": chunking, **more}
    return job(dataset, ["evidence_recall"], retriever=retriever)


@given(
    st.lists(st.sampled_from(["a", "bb,", "é"]), min_size=1), st.integers(1, 6), st.integers(0, 5)
)
def test_chunks_hold_every_word_with_the_stated_overlap(words, size, overlap):
    overlap %= size
    chunks = [chunk.split() for chunk in cut(" \n".join(words), size=size, overlap=overlap)]
    assert chunks[0] + [word for chunk in chunks[1:] for word in chunk[overlap:]] == words
    assert all(len(chunk) == size for chunk in chunks[:-1])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"type": "sentences", "size": 2}, ["Dr. Li came. Why? ", "Rain\n\n开门。", "关门。"]),
        ({"type": "tokens", "size": 3}, ["It is so", ", counterclockwise ", "12345 图", "书"]),
        ({"type": "tokens", "size": 4, "tokenizer": "."}, ["coun", "té ", "it"]),
        (
            {"type": "recursive", "size": 4},
            ["a b\n\nc\n\n", "d e\n", "F g. ", "H i j k ", "l\n\n", "开门。", "九点关门。"],
        ),
        ({"type": "recursive", "size": 4, "tokenizer": "tokenizer.json"}, ["ab", "\ncde"]),
        (
            {"type": "markdown"},
            ["Preface\n", "# A\n## B\ntext\n```\n# a comment\n```\n", "# C\nmore\n", "# End"],
        ),
        ({"type": "markdown", "size": 4}, ["# A\nb\n\n", "c d e\n", "# F\ng"]),
    ],
)
def test_where_each_chunker_cuts(files, settings, expected):
    assert cut("".join(expected), files, **settings) == expected


def test_an_overlap_leaves_a_chunks_end_at_its_break():
    chunks = cut("a b\n\nc d e\n\nf g", type="recursive", size=4, overlap=1)
    assert chunks == ["a b\n\n", "b\n\nc d e\n\n", "e\n\nf g"]
    assert cut("A. . B b. C c.", type="sentences", size=2, overlap=1)[-1].endswith("B b. C c.")


GAPS = [
    " ",
    " ",
    ", ",
    ". ",
    "。",
    "\n",
    "\n\n",
    "  \n \n",
    "\n# ",
    "\n## ",
    "\n```\n",
    "\f",
    " 🙂 ",
]
WORDS = ["one", "Two", "Three", "é", "图书馆", "12345", "counterclockwise", "don't"]
PIECES = st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS)).map("".join), min_size=1)
BUILT_IN = [
    *({"type": type} for type in ("words", "tokens", "sentences", "recursive", "markdown")),
    *({"type": type, "tokenizer": "."} for type in ("tokens", "recursive", "markdown")),
]
FUNCTIONS = [{"type": f"chunkers.py:by_{unit}"} for unit in ("characters", "words", "stops")]


@pytest.mark.parametrize("settings", BUILT_IN + FUNCTIONS, ids=str)
@hypothesis.settings(max_examples=30)
@given(PIECES, st.integers(1, 9), st.integers(0, 4), st.randoms())
def test_a_quote_survives_each_chunker(files, settings, pieces, size, overlap, dice):
    first = dice.randrange(len(pieces))
    pieces.insert(first, "Ж ")  # in no other place
    quote = "".join(pieces[dice.randint(0, first) : dice.randint(first + 1, len(pieces))])
    split = chunker(Chunking(**settings, size=size, overlap=overlap % size), files.joinpath)
    corpus = Corpus([Document("d", "".join(pieces))], split)
    chunks = list(corpus)
    corpus.close()
    dice.shuffle(chunks)
    assert all(chunk.text.strip() for chunk in chunks)
    sample = Sample(passages=chunks, evidence=[quote])
    assert evidence_recall(sample).values == {"evidence_recall": 1}
    sample.passages = [chunk for chunk in chunks if "ж" not in chunk.text.lower()]
    assert evidence_recall(sample).values == {"evidence_recall": 0}


@given(PIECES, st.integers(1, 9), st.integers(0, 4), st.sampled_from(["recursive", "markdown"]))
def test_no_chunk_is_longer_than_its_size(pieces, size, overlap, type):
    chunks = cut("".join(pieces), type=type, size=size, overlap=overlap % size)
    assert max(len(chunk.split()) for chunk in chunks) <= size


def test_the_output_says_that_top_k_counts_documents_and_not_chunks(run):
    corpus = {name: f"apples {name} apples {name}" for name in "abc"}
    dataset = beir_folder(corpus, {"q": "apples"}, {"q": {"a": 1}})
    retriever = {"type": "bm25", "top_k": 3, "chunking": {"size": 2}}
    chunked = job(dataset, ["retriever_recall_3"], retriever=retriever)
    said = "6 chunks and 12 words; pipeline.context_k is its limit. top_k (3) counts documents"
    assert said in run(chunked).stdout
    printed = run(chunked | {"matrix": {"pipeline.context_k": [2, 6]}}).stdout
    rows = [line.split() for line in printed.splitlines()]
    assert ["context_k=2", "3", "2", "4"] in rows and ["context_k=6", "3", "6", "12"] in rows
    assert "top_k counts documents" in printed


def test_the_output_gives_the_count_and_sizes_of_the_chunks(run):
    outcome = run(searched({"type": "sentences", "size": 1}))
    assert outcome.value("evidence_recall") == 1
    assert outcome.results["tasks"]["t"]["chunks"] == {
        "count": 4,
        "documents": 2,
        "words": {"min": 2, "median": 3, "max": 3},
        "context": {"chunks": 2, "words": 6},
    }
    sentence = "Chunks: 4 from 2 documents, of 2 to 3 words (median 3).\nThe mean context has 2 ch"
    assert sentence in outcome.stdout and sentence in Path("out/report.html").read_text("utf-8")


def test_a_matrix_of_chunkers_connects_to_nothing(run, files, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    types = ["tokens", "sentences", "recursive", "markdown"]
    matrix = {KEY: [{"type": type, "size": size} for type in types for size in (4, 5)]}
    outcome = run(searched(None) | {"matrix": matrix})
    ranking = yaml.safe_load(Path("out/matrix.yml").read_text())["ranking"]["t"]
    values = {entry["variant"]: entry["value"] for entry in ranking}
    assert values == {f"chunking={type}-{size}": 1 for type in types for size in (4, 5)}
    assert "tokens are estimated" in outcome.stderr and not attempts


def test_the_chunks_of_a_function_are_embedded_as_it_gave_them(run, files, server):
    own = {"type": f"{files}/chunkers.py:by_stops", "size": 3}
    outcome = run(searched(own, type="haystack", index_embedding_model=model(server)))
    assert {"Gate four shuts", "No milk."} <= set(server.to("embeddings")[0].body["input"])
    assert outcome.value("evidence_recall") == 1
    assert "has no parameter `size`" in outcome.stderr
    assert "other words" in run(searched({"type": f"{files}/chunkers.py:titled"})).stderr


@pytest.mark.parametrize(
    ("chunking", "message"),
    [
        (
            {"type": "sentence", "size": 2},
            "must be words, tokens, sentences, recursive, markdown or",
        ),
        ({"type": "recursive"}, "needs a size"),
        ({"type": "markdown", "overlap": 2}, "needs a size"),
        ({"size": 2, "tokenizer": "."}, "a tokenizer is for"),
        ({"type": "tokens", "size": 2, "tokenizer": "no.json"}, "no.json gives no tokenizer.json"),
        ({"type": "FILES/chunkers.py:absent"}, "chunkers has no 'absent'"),
        ({"type": "FILES/chunkers.py:one_text"}, "must return a list of texts, not 'Gate four"),
        ({"type": "FILES/chunkers.py:fails"}, "fails failed: ZeroDivisionError"),
    ],
)
def test_a_wrong_chunker_is_refused(refused, files, chunking, message):
    type = chunking.get("type", "words").replace("FILES", str(files))
    assert message in refused(searched(chunking | {"type": type}))
