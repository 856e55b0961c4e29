"""The trained models that ship in the package, as the configs' ``metafile.yml`` files list them."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from mmwsod import shipped_root


@dataclass
class ZooModel:
    """``metrics`` are percentages, by name."""

    config: Path
    weights: Path
    training_data: str
    metrics: dict[str, float]


def zoo() -> dict[str, ZooModel]:
    """By the names that ``detect`` takes."""
    root, models = shipped_root(), {}
    for metafile in sorted(root.glob("configs/*/metafile.yml")):
        for row in yaml.safe_load(metafile.read_bytes())["Models"]:
            if "Weights" in row:
                metrics = {name: value for result in row["Results"] for name, value in result["Metrics"].items()}
                weights, data = root / row["Weights"], row["Metadata"]["Training Data"]
                models[weights.parent.name] = ZooModel(root / row["Config"], weights, data, metrics)
    return models
