"""LlamaIndex's citation engine over a folder. Imported only once the extra is known to be there."""

import re
from typing import Any

from llama_index.core import Document, VectorStoreIndex
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.query_engine import CitationQueryEngine
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai_like import OpenAILike

from harness import GeneratorSetup
from harness.plugins.generators._folder import FolderParams, FolderPipeline, Vectors

# Large enough that a source is one whole hit, and that all of them go into one prompt.
_CITATION_TOKENS, _CONTEXT_TOKENS = 65_536, 128_000
_LABEL = re.compile(r"\ASource \d+:\n")


class LlamaIndexPipeline(FolderPipeline):
    def __init__(self, setup: GeneratorSetup, params: FolderParams) -> None:
        super().__init__(setup, params)
        # The gateway retries.
        client: dict[str, Any] = {"api_base": self.url, "api_key": self.key, "max_retries": 0}
        self._llm = OpenAILike(
            model=self.model, is_chat_model=True, context_window=_CONTEXT_TOKENS, **client
        )
        self._embeddings = OpenAIEmbedding(model_name=self.embedding_model, **client)

    def split(self) -> list[str]:
        documents = [Document(id_=document.id, text=document.text) for document in self.documents]
        self._nodes = SentenceSplitter().get_nodes_from_documents(documents)
        return [node.get_content() for node in self._nodes]

    def embed(self, texts: list[str]) -> Vectors:
        return list(self._embeddings.get_text_embedding_batch(texts))

    def build(self, vectors: Vectors) -> None:
        for node, vector in zip(self._nodes, vectors, strict=True):
            node.embedding = vector
        self._engine = CitationQueryEngine.from_args(
            VectorStoreIndex(self._nodes, embed_model=self._embeddings),
            llm=self._llm,
            similarity_top_k=self.top_k,
            citation_chunk_size=_CITATION_TOKENS,
            citation_chunk_overlap=0,
        )

    def invoke(self, query: str) -> Any:
        result = self._engine.query(query)
        for hit in result.source_nodes:
            hit.node.set_content(_LABEL.sub("", hit.node.get_content()).strip())
        return result
