"""A job file, with its overrides applied, that can say where a wrong value is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from harness.core.console import note
from harness.core.environment import load_dotenv_files, variables
from harness.core.errors import JobError, describe, suggestion
from harness.core.redaction import keep_in_replies, redact, sought_texts, without_credentials
from harness.files.yaml_text import parse
from harness.job import forms, registry
from harness.job.forms import SWEEPS, FormError, Keys
from harness.job.schema import Job
from harness.job.source import Source
from harness.job.variables import with_environment

ModelT = TypeVar("ModelT", bound=BaseModel)
_MAX_ERRORS = 10
_NO_DATASET = {"format": "samples", "path": "(given by the caller)"}


def override_value(name: str, text: str) -> Any:
    """YAML, except that a lone mark is itself: `,` would be an error, and `|` an empty text."""
    # In prose, `#` would start a comment and `: ` a mapping.
    if name.strip().endswith(".judge_instructions") and text not in ("", "null"):
        return text
    is_mark = len(text) == 1 and not (text.isalnum() or text in "~ ")
    return text if is_mark else parse(text, f"--set {name}")[0]


class JobFile:
    """`variant` has the values that make one variant, each by its place under `variants` or `matrix`.

    With `datasets` false, a task needs no dataset, because the caller has the samples.
    """

    def __init__(
        self,
        source: Source | Path,
        overrides: Sequence[str] = (),
        variant: Mapping[Keys, Any] | None = None,
        *,
        datasets: bool = True,
    ) -> None:
        self.source = Source.from_file(source) if isinstance(source, Path) else source
        self.path, self.overrides = self.source.path, overrides
        self._overridden: dict[Keys, str] = {}  # what changed each value: `--set`, or a variant
        load_dotenv_files([Path.cwd(), self.path.parent])
        try:
            document = forms.gather(deepcopy(self.source.values))
            forms.expand_metrics(document)
            for override in overrides:
                name, equals, text = override.partition("=")
                if not equals:
                    raise JobError("--set takes KEY=VALUE, such as pipeline.context_k=5")
                self._override(document, name.strip(), override_value(name, text), "--set")
            if variant is not None:
                document = {key: document[key] for key in document if key not in SWEEPS}
                for keys, value in variant.items():
                    section = self._place(keys).removesuffix(f".{keys[-1]}")
                    self._override(document, keys[-1], deepcopy(value), f"{section}:")
            self.written = document  # with `${oc.env:NAME}` still in it
            self._document = with_environment(document)
            self._to_store = with_environment(document, to_store=True)
        except FormError as error:
            raise self.error(*error.args) from None
        for filled in (self._document, self._to_store):
            forms.infer_metric_types(filled)
            if not datasets and isinstance(tasks := filled.get("tasks"), dict):
                for task in tasks.values():
                    if isinstance(task, dict):
                        task["dataset"] = dict(_NO_DATASET)
        # This registers the job's secrets, so that they are hidden wherever else they turn up.
        redact(self._document)
        self.job = self._validate(Job, self._document, ())
        sought = [
            config.params for task in self.job.tasks.values() for config in task.metrics.values()
        ]
        if generator := self.job.pipeline.generator:
            sought.append({"paths": generator.params.get("response")})
        keep_in_replies(sought_texts(sought))

    def settings(self) -> Any:
        """All that the job says but its credentials. It is for hashing, and not safe to save."""
        return without_credentials(self._document)

    def record(self) -> dict[str, Any]:
        """The job in its long form, with no secret."""
        safe = redact(self._to_store)
        endpoint = self.job.target.api_endpoint
        if endpoint and endpoint.api_key and endpoint.api_key in variables():
            safe["target"]["api_endpoint"]["api_key"] = endpoint.api_key  # only a variable's name
        return forms.long_form(safe, ("target", "retriever") in self.source.lines)

    def find(self, path: str | Path) -> Path:
        """Look a path up from the working directory, then from the job file."""
        path = self.source.copies.get(Path(path)) or Path(path).expanduser()
        beside_job = self.path.parent / path
        if path.name and path.exists() and beside_job.exists() and not path.samefile(beside_job):
            note(
                f"'{path}' is taken from the working directory, although the job's folder has one "
                f"too. To use that one, write {beside_job} in the job"
            )
        return beside_job if not path.exists() and beside_job.exists() else path

    def metric(self, kind: str) -> Any:
        """The plugin for a metric's `type`."""
        return self.source.metrics.get(kind) or registry.load("metrics", kind, self.find)

    def params(
        self,
        plugin: Callable[..., Any],
        params: dict[str, Any],
        keys: Keys,
        given: tuple[str, ...] = (),
    ) -> dict[str, Any]:
        """Check `params` against a plugin's keyword parameters, and look up those that are paths."""
        model = self._validate(registry.params_model(plugin, given), params, (*keys, "params"))
        fields = type(model).model_fields
        values = {fields[name].alias if name in fields else name: value for name, value in model}
        return {
            name: self.find(values[name]) if isinstance(values[name], Path) else values[name]
            for name in params
        }

    def error(self, keys: Keys, message: str) -> JobError:
        return JobError(f"{self._place(keys)}: {message}")

    @contextmanager
    def at(self, *keys: str) -> Iterator[None]:
        """Say which part of the job led to whatever goes wrong inside."""
        try:
            yield
        except Exception as error:
            if str(error).startswith((f"{self.path}:", "--set ")):
                raise
            raise self.error(keys, describe(error)) from error

    def _place(self, keys: Keys) -> str:
        for changed, source in reversed(self._overridden.items()):
            if keys[: len(changed)] == changed:
                return f"{source} {'.'.join(keys)}"
        return self.source.place(keys)

    def _override(self, document: dict[str, Any], name: str, value: Any, source: str) -> None:
        rest = forms.moved(tuple(name.split(".")))
        if not rest or not all(rest):
            raise JobError(f"{source} '{name}' is not a key, such as pipeline.context_k")
        keys: Keys = ()
        section = document
        while True:
            # The names of gates, prices and a variant's keys may have dots of their own.
            known = (n for n in range(len(rest), 0, -1) if ".".join(rest[:n]) in section)
            length = len(rest) if keys and SWEEPS.get(keys[0]) == len(keys) else next(known, 1)
            keys, rest = (*keys, ".".join(rest[:length])), rest[length:]
            if not rest:
                break
            if section.get(keys[-1]) is None:
                section[keys[-1]] = {}
            section = section[keys[-1]]
            if not isinstance(section, dict):
                raise JobError(
                    f"{source} {name}: '{keys[-1]}' is a single value or a list, with no keys"
                )
        section[keys[-1]] = value
        self._overridden[keys] = source
        forms.expand_metrics(document)

    def _as_written(self, keys: Keys) -> Keys:
        """Drop the index that validation adds to a gate that was not written in a list."""
        listed = any(forms.moved(path)[:5] == keys[:5] for path in self.source.lines)
        return keys[:4] + keys[5:] if keys[2:3] == ("gates",) and not listed else keys

    def _validate(self, model: type[ModelT], values: Any, keys: Keys) -> ModelT:
        try:
            return model.model_validate(values)
        except ValidationError as invalid:
            # A misspelt key also leaves the right one missing, so unknown keys come first.
            errors = sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        messages = []
        for error in errors[:_MAX_ERRORS]:
            inner = tuple(str(key) for key in error["loc"] if key != "[key]")
            place = self._as_written(keys + inner)
            match error["type"]:
                case "extra_forbidden":
                    known = _keys_at(model, inner[:-1])
                    if model is Job:
                        known |= forms.next_keys(inner[:-1])
                    message = f"unknown key; {suggestion(inner[-1], known)}"
                case "missing":
                    message = "is required"
                case "model_type" | "dict_type":
                    message = "must hold keys and values"
                case _:
                    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
            messages.append(str(self.error(place, message)))
        raise JobError("\n".join(messages))


def _keys_at(kind: Any, keys: Keys) -> set[str]:
    """The keys that the section at `keys`, inside a value of type `kind`, may have."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        fields = {field.alias or name: field for name, field in kind.model_fields.items()}
        if not keys:
            return set(fields)
        return _keys_at(fields[keys[0]].annotation, keys[1:]) if keys[0] in fields else set()
    inner = keys[1:] if getattr(kind, "__origin__", None) in (dict, list) else keys
    return {key for argument in get_args(kind) for key in _keys_at(argument, inner)}
