"""The whole job on generated images, whose true boxes are known."""

from pathlib import Path

from mmwsod.apis.detect import detect
from mmwsod.apis.fit import FitResult, fit
from mmwsod.datasets.generated import generate_shapes
from mmwsod.errors import UserError

RECIPE = "cmil_dinov2-s_demo"
PICTURES = "pictures"


def demo(out: str | Path = "mmwsod-demo") -> FitResult:
    """Generate tagged images in ``out/data``, fit on the tags, and score and draw the held-out images."""
    data = Path(out) / "data"
    if Path(out).exists() and any(Path(out).iterdir()) and not (data / "train" / "shapes-000.jpg").exists():
        raise UserError(f"{out} is not empty. Choose another --out.")
    generate_shapes(data, num_train=48, num_test=12)
    result = fit(data / "tags.csv", out, RECIPE, val=data / "truth.json")
    detect(result.folder, [data / "test"], draw=result.folder / PICTURES)
    return result
