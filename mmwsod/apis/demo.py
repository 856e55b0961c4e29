"""The whole job on generated images, whose true boxes are known."""

from pathlib import Path

from mmwsod.apis.detect import detect
from mmwsod.apis.evaluate import evaluate
from mmwsod.apis.fit import FitResult, fit
from mmwsod.datasets.generated import generate_shapes
from mmwsod.engine import run_folder
from mmwsod.errors import UserError

RECIPE = "cmil_dinov2-s_demo"
PICTURES = "pictures"


def demo(out: str | Path = "mmwsod-demo") -> FitResult:
    """Generate tagged images in ``out/data``, fit on the tags, and score and draw the held-out images."""
    data = Path(out) / "data"
    if Path(out).exists() and any(Path(out).iterdir()) and not (data / "train" / "shapes-000.jpg").exists():
        raise UserError(f"{out} is not empty. Choose another --out.")
    generate_shapes(data, num_train=48, num_test=12)
    folder = fit(data / "tags.csv", out, RECIPE).folder
    held_out = detect(folder, [data / "test"], draw=folder / PICTURES)
    truth = data / "truth.json"
    return FitResult(folder, evaluate(folder / run_folder.BOXES, truth), evaluate(held_out, truth))
