from harness import Generator, GeneratorSetup, Reply, Sample


class Opening(Generator):
    """Answers with the first line of the best passage."""

    needs = ("query", "contexts")
    metered = True

    def __init__(self, setup: GeneratorSetup, *, fallback: str = "Sorry, I do not know.") -> None:
        self._fallback = fallback

    async def generate(self, sample: Sample) -> Reply:
        return Reply(sample.contexts[0].partition("\n")[0] if sample.contexts else self._fallback)
