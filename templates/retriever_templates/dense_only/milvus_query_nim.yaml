# Embeds a batch of queries and searches Milvus. The job's model, address and top_k are filled in.
components:
  embedder:
    type: harness.plugins.retrievers.haystack.components.QueryEmbedder
  retriever:
    type: harness.plugins.retrievers.haystack.components.MilvusBatchRetriever
    init_parameters:
      document_store:
        type: milvus_haystack.document_store.MilvusDocumentStore
connections:
  - {sender: embedder.embeddings, receiver: retriever.embeddings}
