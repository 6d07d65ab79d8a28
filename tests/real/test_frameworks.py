"""Real LangChain and LlamaIndex objects. They are here because importing them takes seconds."""

from pathlib import Path

import pytest
from support import refuses, samples_file
from systems import HISTORY, connected, texts
from systems import system as system

CHAINS = """
    from langchain_classic.chains import ConversationalRetrievalChain, create_retrieval_chain
    from langchain_classic.chains.combine_documents import create_stuff_documents_chain
    from langchain_core.documents import Document
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.language_models import ParrotFakeChatModel

    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document("Apples.", metadata={"source": "a"})]

    retriever = Shelf()
    prompt = ChatPromptTemplate([("placeholder", "{chat_history}"), ("human", "{input} {context}")])
    modern = create_retrieval_chain(retriever, create_stuff_documents_chain(ParrotFakeChatModel(), prompt))
    classic = ConversationalRetrievalChain.from_llm(
        ParrotFakeChatModel(), retriever, return_source_documents=True
    )
"""


@pytest.mark.filterwarnings("ignore:The class")
@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"chain": "my_system:modern"}, "user: France?\nassistant: Yes.\nuser: Fruit? Apples."),
        (
            {
                "chain": "my_system:modern",
                "input": {"input": "{{ query }}", "chat_history": "{{ history }}"},
            },
            "Fruit? Apples.",
        ),
        ({"chain": "my_system:classic"}, "Human: France?\nAssistant: Yes."),
        ({"chain": "my_system:retriever"}, None),
    ],
)
def test_langchain_objects(run, system, params, said):
    system(CHAINS)
    dataset = samples_file([{"query": "Fruit?", "history": HISTORY, "qrels": {"a": 1}}])
    outcome = run(connected("langchain", params, dataset, ["retriever_map"]))
    [sample] = outcome.samples()
    assert (texts(sample), outcome.value("retriever_map")) == (["Apples."], 1)
    assert said in sample["answer"] if said else sample["answer"] is None


ENGINES = """
    from llama_index.core import Document, MockEmbedding, VectorStoreIndex
    from llama_index.core.llms import MockLLM  # it repeats its prompt

    index = VectorStoreIndex.from_documents(
        [Document(text="Apples.", id_="a")], embed_model=MockEmbedding(embed_dim=2)
    )
    retriever = index.as_retriever()
    query = index.as_query_engine(llm=MockLLM())
    streaming = index.as_query_engine(llm=MockLLM(), streaming=True)
    chat = index.as_chat_engine("context", llm=MockLLM())
"""


@pytest.mark.parametrize("engine", ["retriever", "query", "streaming", "chat"])
def test_llamaindex_objects(run, system, engine):
    system(ENGINES)
    rows = [{"query": "Fruit?", "history": HISTORY, "qrels": {"a": 1}}, {"query": "Again?"}]
    params = {"engine": f"my_system:{engine}"}
    outcome = run(connected("llamaindex", params, samples_file(rows), ["retriever_map"]))
    first, second = outcome.samples()
    assert (texts(first), outcome.value("retriever_map")) == (["Apples."], 1)
    if engine != "retriever":
        assert all(part in first["answer"] for part in ("France?", "Fruit?", "Apples."))
        assert "France?" not in second["answer"]


@pytest.mark.parametrize("kind", ["langchain", "llamaindex"])
def test_a_ready_pipeline_pays_for_its_index_once(run, server, monkeypatch, kind):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-alone")
    Path("docs").mkdir()
    Path("docs/a.md").write_text("apples grow in orchards")
    Path("docs/b.txt").write_text("bananas ripen in crates")
    params = {"folder": "docs", "top_k": 1, "model": "m", "embedding_model": "e", "url": server.url}
    dataset = samples_file([{"query": "bananas", "qrels": {"b.txt": 1}}])
    ready = connected(kind, params, dataset, ["retriever_map", "answer_length"])
    run(ready, "--dry_run")
    assert not server.calls
    for _ in range(2):
        outcome = run(ready)
    assert (outcome.value("retriever_map"), texts(outcome.samples()[0])) == (
        1,
        ["bananas ripen in crates"],
    )
    assert ["orchards" in str(call.body) for call in server.to("embeddings")] == [
        True,
        False,
        False,
    ]
    assert ["crates" in call.prompt for call in server.to("completions")] == [True, True]
    assert not any("sk-for" in call.headers["authorization"] for call in server.calls)
    server.script = lambda call: refuses(401)
    assert "access was refused" in run(ready, code=2).stderr
