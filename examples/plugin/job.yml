tasks:
  faq:
    dataset: {format: faq, path: data}
    metrics: [retriever_recall_1, token_f1, {brevity: {params: {words: 8}}}]
pipeline:
  retriever:
    pipeline: {type: shared_words, top_k: 2}
  generator: {type: opening}
