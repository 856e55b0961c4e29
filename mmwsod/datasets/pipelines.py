"""Finding things in the configs of data sets and pipelines."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any


def type_name(config: Mapping[str, Any]) -> str:
    """A config's ``type``, without its scope."""
    kind = config.get("type", "")
    return getattr(kind, "__name__", str(kind)).rpartition(".")[2]


def flat_steps(pipeline: Any) -> Iterator[Any]:
    """Every transform's config, including those inside wrappers such as ``TestTimeAug``."""
    for step in pipeline:
        if isinstance(step, Mapping):
            yield step
            yield from flat_steps(step.get("transforms", ()))
        else:
            yield from flat_steps(step)


def nested_configs(settings: Any) -> Iterator[Any]:
    """Every dict at any depth of a config, outermost first."""
    if isinstance(settings, Mapping):
        yield settings
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for part in settings:
            yield from nested_configs(part)


def find_steps(pipeline: Any, name: str) -> list[Any]:
    return [step for step in flat_steps(pipeline) if type_name(step) == name]


def inner_datasets(dataset: Any) -> list[Any]:
    """The configs inside wrappers such as ``RepeatDataset`` and ``ConcatDataset``."""
    if "datasets" in dataset:
        return [inner for part in dataset["datasets"] for inner in inner_datasets(part)]
    return inner_datasets(dataset["dataset"]) if "dataset" in dataset else [dataset]


def joined_datasets(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else dict(type="ConcatDataset", datasets=parts)


def without(pipeline: Any, name: str) -> list[Any]:
    """A copy of the pipeline with no such transform, at any depth."""
    steps: list[Any] = []
    for step in copy.deepcopy(pipeline):
        if not isinstance(step, Mapping):  # One of TestTimeAug's lists of alternatives.
            if alternatives := without(step, name):
                steps.append(alternatives)
        elif type_name(step) != name:
            steps.append(step)
            if "transforms" in step:
                steps[-1]["transforms"] = without(step["transforms"], name)
    return steps


def prediction_pipeline(cfg: Any) -> list[Any]:
    """A config's test pipeline, for images that have no ground truth."""
    return without(inner_datasets(cfg.test_dataloader.dataset)[0].pipeline, "LoadAnnotations")


def with_mirror(pipeline: Any) -> list[Any] | None:
    """The pipeline, for two views: its ``LoadView``'s and the mirror image. None if it has no such step."""
    if "LoadView" not in (names := list(map(type_name, pipeline))):
        return None
    at = names.index("LoadView")
    views = [{**pipeline[at], "flip_prob": flip} for flip in (0, 1)]
    rest = [[step] for step in pipeline[at + 1 :]]
    return [*pipeline[:at], dict(type="TestTimeAug", transforms=[views, *rest])]
