"""Reads a task's dataset."""

from harness import registry
from harness.folders import cache_folder
from harness.job.file import JobFile
from harness.protocols import DatasetSetup
from harness.records import Dataset, Sample
from harness.stages.samples import identified, subset
from harness.tables import Tables


def read_dataset(file: JobFile, name: str) -> tuple[Dataset, list[Sample]]:
    config, keys = file.job.tasks[name].dataset, ("tasks", name, "dataset")
    with file.at(*keys, "format"):
        plugin = registry.load("datasets", config.format)
    setup = DatasetSetup(
        name=config.path,
        path=file.find(config.path),
        split=config.split,
        downloads=cache_folder() / "datasets",
        tables=Tables(config.columns),
    )
    with file.at(*keys):
        dataset: Dataset = plugin(setup, **file.params(plugin, config.params, keys))
        if config.ignore_identical_ids is None:
            config.ignore_identical_ids = dataset.ignore_identical_ids
        return dataset, subset(identified(dataset.samples), config.limit, config.seed)
