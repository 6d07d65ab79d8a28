# Searches a made-up staff handbook with BM25, and checks whether each answer's evidence was found.
tasks:
  handbook:
    dataset: {path: questions.csv, corpus: documents}
    metrics: [evidence_recall]
    primary: evidence_recall
pipeline:
  retriever:
    pipeline: {type: bm25, chunking: {type: markdown}}
  context_k: 3
