# From the folder that holds job.yml:
#   docker compose -f path/to/docker/compose.yml run --rm --user "$(id -u):$(id -g)" harness
# The job reaches the server with `milvus_host: milvus`.
name: rag-harness

services:
  harness:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    image: rag-harness
    pull_policy: build # the name is a local one
    command: harness run_eval --run_config /workspace/job.yml --output_dir /workspace/results
    volumes:
      - ${HARNESS_WORKSPACE:-${PWD}}:/workspace
      - cache:/cache
    depends_on:
      milvus:
        condition: service_healthy

  # `harness milvus up` starts the same server.
  milvus:
    image: milvusdb/milvus:v3.0.6
    command: milvus run standalone
    environment:
      DEPLOY_MODE: STANDALONE
      ETCD_USE_EMBED: "true"
      ETCD_DATA_DIR: /var/lib/milvus/etcd
      COMMON_STORAGETYPE: local
    security_opt:
      - seccomp:unconfined
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://localhost:9091/healthz"]
      interval: 5s
      timeout: 10s
      start_period: 3m
      retries: 5
    ports:
      - 127.0.0.1:${MILVUS_PORT:-19530}:19530
    volumes:
      - milvus:/var/lib/milvus

networks:
  default:
    name: milvus-network

volumes:
  cache:
  milvus:
