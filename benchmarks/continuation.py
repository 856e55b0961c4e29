"""What continuation earns in `cmil_dinov2-s_voc07`: the five schedules, the two switches and plain MIL.

    python benchmarks/continuation.py TAGS TEST_IMAGES TRUTH [--seeds 2]

Prints a Markdown table of CorLoc on the training images and mAP on the test images.
"""

import tempfile
from pathlib import Path
from typing import Any

from variants import compare, parser_for

from mmwsod.apis.fit import fit

SELECTOR, DETECTOR = "model.roi_head.scorer.continuation", "model.roi_head.branch.continuation"
VARIANTS: dict[str, dict[str, Any]] = {
    **{
        f"Selector, `{schedule}`": {"custom_hooks.0.schedule": schedule}
        for schedule in ("log", "linear", "piecewise", "sigmoid", "exp")
    },
    "Detector, `log`": {SELECTOR: False, DETECTOR: True},
    "Both, `log`": {DETECTOR: True},
    "Neither: plain MIL": {SELECTOR: False},
}


def main() -> None:
    arguments = parser_for(__doc__, seeds=2).parse_args()
    with tempfile.TemporaryDirectory() as folder:  # One for all, so that a seed's prior is trained once.

        def train(name: str, seed: int) -> Path:
            options = VARIANTS[name] | {"randomness.seed": seed}
            return fit(arguments.tags, folder, "cmil_dinov2-s_voc07", cfg_options=options, overwrite=True).folder

        compare(arguments, VARIANTS, train, "Continuation")


if __name__ == "__main__":
    main()
