command: harness run_eval --run_config job.yml --output_dir stored
config:
  output_dir: stored
  type: rag
  params:
    extra:
      tasks:
        t:
          dataset:
            format: samples
            path: questions.jsonl
          metrics:
            token_f1:
              type: token_f1
            semantic_similarity:
              type: semantic_similarity
          params:
            judge_embeddings: sim
            judge_embeddings_url: http://127.0.0.1:18801/v1
      pipeline:
        params:
          prompt_template_path: prompt.jinja
git_hash: null
results:
  groups: {}
  tasks:
    t:
      metrics:
        token_f1:
          scores:
            token_f1:
              value: 0.22134387351778656
              stats:
                count: 2
                scored: 2
                skipped: 0
                failed: 0
                stddev: 0.05589776926375869
                stderr: 0.03952569169960474
                ci95:
                - 0.05804380275174063
                - 0.8320797078827278
        semantic_similarity:
          scores:
            semantic_similarity:
              value: 0.6627668426156182
              stats:
                count: 2
                scored: 2
                skipped: 0
                failed: 0
                stddev: 0.47684283602974964
                stderr: 0.3371788029168609
                ci95:
                - -0.697816902022343
                - 0.9783159878169789
target:
  api_endpoint:
    url: http://127.0.0.1:18801/v1
    model_id: sim
usage:
  duration_s: 0.67
  total:
    calls: 4
    prompt_tokens: 72
    completion_tokens: 53
    estimated_cost_usd: null
    cache_hits: 0
    retries: 0
    uncached:
      calls: 4
      prompt_tokens: 72
      completion_tokens: 53
      estimated_cost_usd: null
  stages:
  - task: t
    stage: judge
    model: sim
    calls: 2
    prompt_tokens: 55
    completion_tokens: 0
    estimated_cost_usd: null
    cache_hits: 0
    retries: 0
    uncached:
      calls: 2
      prompt_tokens: 55
      completion_tokens: 0
      estimated_cost_usd: null
    duration_s: 0.03
    latency_ms:
      p50: 4.1
      p95: 6.0
    tokens_estimated: false
    price_source: null
  - task: t
    stage: generation
    model: sim
    calls: 2
    prompt_tokens: 17
    completion_tokens: 53
    estimated_cost_usd: null
    cache_hits: 0
    retries: 0
    uncached:
      calls: 2
      prompt_tokens: 17
      completion_tokens: 53
      estimated_cost_usd: null
    duration_s: 0.04
    latency_ms:
      p50: 8.8
      p95: 26.1
    tokens_estimated: false
    price_source: null
  unmetered: []
gates: []
versions:
  rag-harness: 0.1.0
  ragas: 0.4.3
  pytrec-eval-terrier: 0.5.11
  haystack-ai: 3.4.1
  pymilvus: 3.0.5
  bm25s: 0.3.17
  python: 3.11.7
  plugins:
    datasets:
      samples: rag-harness 0.1.0
    generators:
      chat: rag-harness 0.1.0
    metrics:
      token_f1: rag-harness 0.1.0
      semantic_similarity: rag-harness 0.1.0
    launchers:
      rag: rag-harness 0.1.0
format_version: 1
complete: true
stopped: null
notes: []
diagnosis:
  t:
    counts:
      not_retrieved: 0
      ranked_too_low: 0
      wrong_answer: 1
      unsupported_claims: 0
      answered_unanswerable: 0
      unknown: 1
      fine: 0
    needs:
      context_recall: 1
tasks:
  t:
    type: rag
    complete: true
    samples: 2
    top_k: null
    context_k: null
    slices: []
    corpus_hash: null
    index_overlap: null
    queries_hash: ff46edfcc6b7a612f7e8d56e27607a17
    metrics:
      token_f1:
        type: token_f1
        result_name: token_f1
        hash: 8ba1220a0b14218d1e3adc5b1035629a
        judges: []
        unscored: exclude
        keys:
          token_f1:
            range:
            - 0
            - 1
            higher_is_better: true
            total: mean
        skipped: []
        failed: []
      semantic_similarity:
        type: semantic_similarity
        result_name: semantic_similarity
        hash: 8d0458dc692d7f68d63eb48f162e9911
        judges:
        - sim
        unscored: exclude
        keys:
          semantic_similarity:
            range:
            - -1
            - 1
            higher_is_better: true
            total: mean
        skipped: []
        failed: []
