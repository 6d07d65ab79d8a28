"""A task's samples, pickled in a temporary file. While they are few, the objects are kept too."""

import io
import pickle
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from tempfile import SpooledTemporaryFile
from typing import overload

from harness.core.errors import JobError
from harness.core.records import Sample

_BYTES_IN_MEMORY = 150_000_000  # of the objects
_BYTES_BEFORE_DISK = 10_000_000  # of the pickles
_GROWTH = 9  # about how many times larger than its pickle an object is, without passages' texts


class SampleStore(Sequence[Sample]):
    """Its samples are only for reading. To change one, take a `copy` and put it in a new store."""

    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        # The file has no name, so it goes however the process ends, and holds only our own pickles.
        self._file = SpooledTemporaryFile(_BYTES_BEFORE_DISK)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._spans: dict[int, tuple[int, int]] = {}  # by position: a pickle's start and length
        self._objects: dict[int, Sample] = {}  # spare the unpickling, while the samples are few
        self._texts: dict[str, str] = {}  # of the objects' passages
        self._size = 0  # of the objects, in bytes
        self._lock = threading.Lock()
        for position, sample in enumerate(samples):
            self[position] = sample

    def __setitem__(self, position: int, sample: Sample) -> None:
        """Positions may be filled in any order, as long as none is left out in the end."""
        content = pickle.dumps(sample)
        with self._lock:
            try:
                self._spans[position] = self._file.seek(0, io.SEEK_END), len(content)
                self._file.write(content)
                self._file.flush()
            except OSError as error:
                raise JobError(
                    f"cannot write a temporary file: {error.strerror}; set TMPDIR to another folder"
                ) from error
            if self._size <= _BYTES_IN_MEMORY:
                self._keep(position, sample, len(content))

    def _keep(self, position: int, sample: Sample, pickled: int) -> None:
        """Many queries retrieve the same passage, so the objects share one copy of its text."""
        self._objects[position] = sample
        passages = [*sample.context, *(sample.missed_passages or ())]
        for passage in passages:
            if (text := passage.text or "") not in self._texts:
                self._size += sys.getsizeof(text)
            vars(passage)["text"] = self._texts.setdefault(text, text)
        self._size += (
            max(pickled - sum(map(len, {hit.text or "" for hit in passages})), 0) * _GROWTH
        )
        if self._size > _BYTES_IN_MEMORY:
            self._objects.clear()
            self._texts.clear()

    @overload
    def __getitem__(self, position: int) -> Sample: ...
    @overload
    def __getitem__(self, position: slice) -> list[Sample]: ...
    def __getitem__(self, position: int | slice) -> Sample | list[Sample]:
        found = range(len(self))[position]
        return list(map(self._read, found)) if isinstance(found, range) else self._read(found)

    def __iter__(self) -> Iterator[Sample]:
        return map(self._read, range(len(self)))

    def __len__(self) -> int:
        return len(self._spans)

    def loaded(self) -> Sequence[Sample]:
        """For reading many times: a list, unless the samples are too many to hold."""
        return list(self) if self._objects else self

    def _read(self, position: int) -> Sample:
        return self._objects.get(position) or self.copy(position)

    def copy(self, position: int) -> Sample:
        start, length = self._spans[position]
        with self._lock:
            self._file.seek(start)
            content = self._file.read(length)
        sample: Sample = pickle.loads(content)
        return sample
