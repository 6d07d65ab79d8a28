tasks:
  guide:
    dataset: {format: open_rag_eval, path: queries.csv}
    metrics: [retriever_recall_3, evidence_recall, faithfulness, answered, token_f1, latency_ms]
    params:
      judge_llm: ${oc.env:MODEL}
      judge_llm_url: ${oc.env:MODEL_URL}
pipeline:
  generator:
    type: http
    params:
      url: ${oc.env:SERVICE_URL,http://127.0.0.1:8700/ask}
      body: {question: "{{ query }}"}
      response: {answer: reply, passages: hits, text: content, doc_id: file}
