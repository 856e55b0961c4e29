"""What each stage of the default recipe earns.

    python benchmarks/ablation.py TAGS TEST_IMAGES TRUTH [--seeds 3] [--only NAME...]

Prints a Markdown table of CorLoc on the training images and mAP on the test images. Only the variants within
3 points of the first get more than one seed.
"""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from variants import compare, parser_for

from mmwsod.apis.configs import load_config
from mmwsod.apis.fit import fit
from mmwsod.evaluation.scores import align, truth_for
from mmwsod.formats.coco import write_boxes
from mmwsod.formats.data import read_tags, read_truth
from mmwsod.formats.labels import BoxSet, ImageBoxes

DEFAULT = load_config("default")
ZOOM, SELECT, TRUST, FEATURES, MINE, DRAFT, REMINE, TRAIN, LABEL = DEFAULT.stages
HEAD, TRUE_BOXES = "selector.model.roi_head", "The same head on true boxes"
GFL = dict(
    _delete_=True,
    type="GFL",
    data_preprocessor=DEFAULT.model.data_preprocessor,
    backbone=DEFAULT.model.backbone,
    neck=dict(DEFAULT.model.neck, keep_input=False),
    bbox_head=dict(
        type="GFLHead",
        in_channels=96,
        feat_channels=96,
        stacked_convs=1,
        reg_max=24,
        anchor_generator=dict(type="AnchorGenerator", ratios=[1.0], scales=[8], strides=[14]),
        loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True),
        loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
    ),
    train_cfg=dict(assigner=dict(type="ATSSAssigner", topk=25), allowed_border=-1, pos_weight=-1),
    test_cfg=dict(nms_pre=1000, min_bbox_size=0, score_thr=0.005, nms=dict(iou_threshold=0.5), max_per_img=100),
)
# Those that share a selector come together, so that it is not trained again.
VARIANTS: dict[str, dict[str, Any]] = {
    "Default": {},
    "No second mining": dict(stages=[ZOOM, SELECT, TRUST, FEATURES, MINE, DRAFT, TRAIN, LABEL]),
    "One box per tag": {f"stages.{at}.miner": dict(_delete_=True, type="BestBoxMiner") for at in (4, 6)},
    "No neighbour cosines": {"model.neck.distances": ()},
    "AdamW for Muon": {"optim_wrapper.optimizer": dict(_delete_=True, type="AdamW", lr=3e-3, weight_decay=0.05)},
    "Stock GFL head": dict(model=GFL),
    "Plain MIL": {f"{HEAD}.scorer.continuation": False},
    "The prior alone, with no C-MIL": {
        f"{HEAD}.region_features": None,
        f"{HEAD}.scorer": None,
        f"{HEAD}.branch_weights": (),
        "selector.stages": [stage for stage in DEFAULT.selector.stages if stage.type != "TrainStage"],
    },
    "No sparsity": {f"{HEAD}.prior.sparsity": 0},
    "No masks": {},
    TRUE_BOXES: {
        "stages": [FEATURES, DRAFT, TRAIN, dict(type="LabelStage")],
        "model.bbox_head.tagged_background": 1.0,
    },
}


def write_true_boxes(tags_file: Path, truth_file: Path, path: Path) -> None:
    """The training images' own boxes, less the difficult ones."""
    tags, truth = read_tags(tags_file), read_truth(truth_file)[0]
    named = zip(tags.names, truth_for(tags.names, truth, truth_file), strict=True)
    images = [replace(image, name=name, scores=np.ones(len(image.boxes))) for name, image in named]
    images = [
        ImageBoxes.from_rows(image.name, image.rows()[~image.ignored & (image.labels < len(tags.classes))])
        for image in align(BoxSet(truth.classes, images), BoxSet(tags.classes, images), tags_file)[0].images
    ]
    write_boxes(path, BoxSet(tags.classes, images))


def main() -> None:
    parser = parser_for(__doc__, seeds=3)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=VARIANTS, metavar="NAME")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:  # One for all, so that unchanged stages are skipped.

        def train(name: str, seed: int) -> Path:
            options = VARIANTS[name] | {"randomness.seed": seed}
            if "model" in options:
                options["model.bbox_head.num_classes"] = len(read_tags(arguments.tags).classes)
            if name == TRUE_BOXES:
                write_true_boxes(arguments.tags, arguments.truth, boxes := Path(folder, "true.json"))
                options["train_dataloader.dataset"] = dict(type="PseudoBoxDataset", boxes_file=str(boxes))
            recipe = "no-masks" if name == "No masks" else "default"
            return fit(arguments.tags, folder, recipe, cfg_options=options, overwrite=True).folder

        compare(arguments, arguments.only, train, "Variant", clear_gap=3)


if __name__ == "__main__":
    main()
