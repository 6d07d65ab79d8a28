# Embeds documents and writes them to Milvus. The job's model, address and collection are filled in.
components:
  embedder:
    type: harness.plugins.retrievers.haystack.components.DocumentEmbedder
  writer:
    type: haystack.components.writers.document_writer.DocumentWriter
    init_parameters:
      policy: NONE
      document_store:
        type: milvus_haystack.document_store.MilvusDocumentStore
connections:
  - {sender: embedder.documents, receiver: writer.documents}
