"""A standalone Milvus server in a container. Only what carries our label is stopped or removed."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from docker.models.containers import Container

import docker
from harness.core.errors import JobError
from harness.core.progress import announce, progress

# docker/compose.yml describes the same server.
IMAGE = "milvusdb/milvus:v3.0.6"
NAME = "harness-milvus"  # of the container, and of its volume
NETWORK = "milvus-network"
PORT = 19530
LABELS = {"rag-harness": "milvus"}
_SECOND = 10**9  # Docker counts in nanoseconds
_SETTINGS: dict[str, Any] = {
    "command": ["milvus", "run", "standalone"],
    # With etcd inside and storage on disk, one container is the whole server.
    "environment": {
        "DEPLOY_MODE": "STANDALONE",
        "ETCD_USE_EMBED": "true",
        "ETCD_DATA_DIR": "/var/lib/milvus/etcd",
        "COMMON_STORAGETYPE": "local",
    },
    "security_opt": ["seccomp:unconfined"],
    "healthcheck": {
        "test": ["CMD", "curl", "--fail", "--silent", "http://localhost:9091/healthz"],
        "interval": 5 * _SECOND,
        "timeout": 10 * _SECOND,
        "start_period": 180 * _SECOND,
        "retries": 5,
    },
}
_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_TO_STOP = 30
_LOG_LINES = 20


@contextmanager
def engine() -> Iterator[docker.DockerClient]:
    try:
        client = docker.from_env()
    except DockerException as error:
        raise JobError(
            f"no Docker engine answers: {error}\n"
            "Start one, or do without: a job with no milvus_host or milvus_uri uses Milvus Lite."
        ) from error
    with closing(client):
        try:
            yield client
        except (DockerException, OSError) as error:
            cause = error.explanation if isinstance(error, APIError) else error
            raise JobError(f"Docker: {cause}") from error


def up(client: docker.DockerClient, port: int | None) -> None:
    """Returns once the server is healthy. One that is there already is started or left running."""
    container = _container(client) or _create(client, port or PORT)
    if port and port != _port(container):
        raise JobError(f"{NAME} has port {_port(container)}; run `harness milvus down` first")
    if container.status != "running":
        try:
            container.start()
        except APIError as error:
            raise JobError(
                f"{NAME} cannot start: {error.explanation}\n"
                "For another port, run `harness milvus down`, then `harness milvus up --port N`."
            ) from error
    container.reload()
    # This needs no timeout: Docker reports the container unhealthy if it starts too slowly.
    with progress("waiting for Milvus"):
        while _state(container) == "starting":
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            container.reload()
    if _state(container) != "healthy":
        log = container.logs(tail=_LOG_LINES).decode(errors="replace")
        raise JobError(f"{NAME} is {_state(container)}. Its log ends:\n{log}")


def status(client: docker.DockerClient) -> dict[str, str | None]:
    container = _container(client)
    if not container:
        return {"state": "absent", "uri": None}
    return {"state": _state(container), "uri": f"http://127.0.0.1:{_port(container)}"}


def down(client: docker.DockerClient, delete_data: bool) -> Iterator[str]:
    """Yields a line for each thing that it removes or keeps."""
    if container := _container(client):
        container.stop(timeout=_SECONDS_TO_STOP)
        container.remove()
        yield f"Removed the container {NAME}."
    if network := _find(client.networks, NETWORK):
        if not _is_ours(network.attrs):
            yield f"Kept the network {NETWORK}: the harness did not make it."
        elif network.attrs.get("Containers"):
            yield f"Kept the network {NETWORK}: other containers use it."
        else:
            network.remove()
            yield f"Removed the network {NETWORK}."
    if (volume := _find(client.volumes, NAME)) and _is_ours(volume.attrs):
        if delete_data:
            volume.remove()
            yield f"Removed the volume {NAME}."
        else:
            yield f"Kept the collections in the volume {NAME}; --delete_data removes them."


def _create(client: docker.DockerClient, port: int) -> Container:
    volume = _find(client.volumes, NAME)
    if volume and not _is_ours(volume.attrs):
        raise JobError(f"a volume named {NAME} exists, and the harness did not make it")
    try:
        client.images.get(IMAGE)
    except ImageNotFound:
        announce(f"pulling {IMAGE}")
        for event in client.api.pull(IMAGE, stream=True, decode=True):
            if "error" in event:
                raise JobError(f"{IMAGE} cannot be pulled: {event['error']}") from None
    if not volume:
        client.volumes.create(NAME, labels=LABELS)
    if not _find(client.networks, NETWORK):
        client.networks.create(NETWORK, labels=LABELS)
    return client.containers.create(
        IMAGE,
        name=NAME,
        labels=LABELS,
        network=NETWORK,
        ports={f"{PORT}/tcp": ("127.0.0.1", port)},
        volumes=[f"{NAME}:/var/lib/milvus"],
        **_SETTINGS,
    )


def _container(client: docker.DockerClient) -> Container | None:
    container: Container | None = _find(client.containers, NAME)
    if container and not _is_ours(container.attrs["Config"]):
        raise JobError(f"a container named {NAME} exists, and the harness did not make it")
    return container


def _find(collection: Any, name: str) -> Any:
    try:
        return collection.get(name)
    except NotFound:
        return None


def _is_ours(description: dict[str, Any]) -> bool:
    return LABELS.items() <= (description.get("Labels") or {}).items()


def _state(container: Container) -> str:
    """A container that has stopped keeps its last health."""
    return container.health if container.status == "running" else container.status


def _port(container: Container) -> int:
    return int(container.attrs["HostConfig"]["PortBindings"][f"{PORT}/tcp"][0]["HostPort"])
