from typing import Any, Literal, Unpack

from harness import GeneratorSetup, Limits, Response, Sample
from harness.plugins.generators._connector import Connector
from harness.plugins.generators._requests import RequestTemplate
from harness.plugins.generators._responses import Paths, imitation


class Http(Connector):
    """Your own service, which takes JSON and answers in JSON or in server-sent events."""

    def __init__(
        self,
        setup: GeneratorSetup,
        *,
        url: str,
        method: Literal["POST", "PUT", "GET"] = "POST",
        headers: dict[str, str] | None = None,
        body: dict[str, Any] | None = None,
        response: Paths | None = None,
        **limits: Unpack[Limits],
    ) -> None:
        self._template = RequestTemplate(body or {"query": "{{ query }}"})
        super().__init__(setup, sorted(self._template.uses), response)
        self._method = method
        self._service = setup.services.open("http", url, headers=headers, **limits)

    async def generate(self, sample: Sample) -> Response:
        found, latency_ms = await self._service.request(
            self._template.filled(self.values(sample)),
            self.paths.read,
            imitation=imitation(sample.query),
            method=self._method,
            repeat=sample.run,
        )
        return self.response(found, latency_ms)
