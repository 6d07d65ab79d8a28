# As dense_only, then reranks each query's hits. It reads the index that dense_only writes.
components:
  embedder:
    type: harness.plugins.retrievers.haystack.components.QueryEmbedder
  retriever:
    type: harness.plugins.retrievers.haystack.components.MilvusBatchRetriever
    init_parameters:
      document_store:
        type: milvus_haystack.document_store.MilvusDocumentStore
  ranker:
    type: harness.plugins.retrievers.haystack.components.BatchRanker
connections:
  - {sender: embedder.embeddings, receiver: retriever.embeddings}
  - {sender: embedder.queries, receiver: ranker.queries}
  - {sender: retriever.rankings, receiver: ranker.rankings}
