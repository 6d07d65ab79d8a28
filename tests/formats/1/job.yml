tasks:
  t:
    dataset: {format: samples, path: questions.jsonl}
    metrics: [token_f1, semantic_similarity]
    params: {judge_embeddings: sim, judge_embeddings_url: "http://127.0.0.1:18801/v1"}
pipeline:
  params: {prompt_template_path: prompt.jinja}
target:
  api_endpoint: {url: "http://127.0.0.1:18801/v1", model_id: sim}
