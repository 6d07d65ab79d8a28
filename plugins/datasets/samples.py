from collections.abc import Iterator

from harness import Dataset, DatasetSetup, Sample
from harness.plugins._files import json_lines, record_at


def samples(setup: DatasetSetup) -> Dataset:
    """A run's samples.jsonl, to score it again, or logs in the same form."""

    def read() -> Iterator[Sample]:
        for place, row in json_lines(setup.path):
            with record_at(place):
                sample = Sample.model_validate(row | {"place": place, "scores": {}})
            yield sample

    return Dataset(read())
