"""Builders of small inputs, and the worked example of C-MIL that several tests share."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmwsod.formats.coco import write_boxes
from mmwsod.formats.data import read_truth
from mmwsod.formats.labels import BoxSet

REPOSITORY = Path(__file__).parents[1]
TINY_RECIPE = REPOSITORY / "tests" / "tiny_recipe.py"
RECIPES = sorted(path.stem for path in (REPOSITORY / "configs").glob("cmil/*.py"))
# Those whose own model is a CMIL on boxes. The rest differ only in their data, or need masks, or retrain.
CMIL_RECIPES = [
    name for name in RECIPES if name.endswith("voc07") and not name.startswith(("cmil-re", "cmil-mask"))
]

# Six boxes of one class. The inclusive x2 and y2 of the literature are one less.
EXAMPLE_BOXES = torch.tensor(
    [[x1, 0, x2, 100.0] for x1, x2 in [(110, 210), (130, 210), (20, 120), (20, 100), (50, 150), (20, 70)]]
)
EXAMPLE_F = torch.tensor([0.9, -0.3, 0.8, 0.7, 0.5, 0.4])[:, None]
EXAMPLE_D = torch.tensor([0.0, 0, 1, 0, 0, 0])[:, None]


def random_boxes(count, size=64, seed=0):
    """Distinct boxes on a coarse grid, so that IoUs often tie with each other and with thresholds."""
    generator = torch.Generator().manual_seed(seed)
    corners = torch.randint(0, 8, (count, 2), generator=generator)
    boxes = torch.cat([corners, corners + torch.randint(1, 9, (count, 2), generator=generator)], 1).unique(dim=0)
    return boxes[torch.randperm(len(boxes), generator=generator)] * (size / 16)


def some_truth(shapes, path, count):
    """Writes the true boxes of the first few generated images, and returns them."""
    truth = read_truth(shapes / "truth.json")[0]
    write_boxes(path, BoxSet(truth.classes, truth.images[:count]))
    return truth.images[:count]


def save_image(path, height=40, width=60, seed=0, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(seed).integers(0, 255, (4, 4, 3), np.uint8)
    Image.fromarray(coarse).resize((width, height), Image.Resampling.NEAREST).save(path, **options)
    return path


def write_voc(root, objects, split="trainval"):
    """``objects`` maps an id to (name, inclusive box or None, difficult) triples. Returns the split's file."""
    for seed, (stem, items) in enumerate(objects.items()):
        save_image(root / "JPEGImages" / f"{stem}.jpg", seed=seed)
        xml = "<annotation><size><width>60</width><height>40</height></size>"
        for name, box, difficult in items:
            edges = zip(("xmin", "ymin", "xmax", "ymax"), box or (), strict=False)
            bndbox = f"<bndbox>{''.join(f'<{edge}>{value}</{edge}>' for edge, value in edges)}</bndbox>"
            xml += f"<object><name>{name}</name><difficult>{difficult}</difficult>{bndbox * bool(box)}</object>"
        (root / "Annotations").mkdir(exist_ok=True)
        (root / "Annotations" / f"{stem}.xml").write_text(xml + "</annotation>")
    listing = root / "ImageSets" / "Main" / f"{split}.txt"
    listing.parent.mkdir(parents=True, exist_ok=True)
    listing.write_text("\n".join(objects) + "\n")
    return listing


def outline(x, y, width, height):
    return [x, y, x + width, y, x + width, y + height, x, y + height]


def write_coco(root, objects, split="train2017"):
    """As :func:`write_voc`, with x, y, w, h boxes and a crowd flag."""
    names = sorted({name for items in objects.values() for name, _, _ in items})
    coco = dict(info={}, images=[], annotations=[])
    coco["categories"] = [dict(id=10 * i + 3, name=name) for i, name in enumerate(names)]
    for number, (stem, items) in enumerate(objects.items()):
        save_image(root / split / f"{stem}.jpg", seed=number)
        coco["images"].append(dict(id=number + 7, file_name=f"{stem}.jpg", height=40, width=60))
        for name, box, crowd in items:
            ids = dict(
                id=len(coco["annotations"]) + 1, image_id=number + 7, category_id=10 * names.index(name) + 3
            )
            geometry = dict(bbox=box, area=box[2] * box[3], segmentation=[outline(*box)]) if box else {}
            coco["annotations"].append(dict(**ids, iscrowd=crowd, **geometry))
    path = root / "annotations" / f"instances_{split}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(coco))
    return path


def make_sample(boxes, tags=None, shape=(64, 64), name="image.jpg"):
    from mmdet.structures import DetDataSample
    from mmengine.structures import InstanceData, LabelData

    sample = DetDataSample(metainfo=dict(img_shape=shape, ori_shape=shape, batch_input_shape=shape, img_path=name))
    sample.proposals = InstanceData(bboxes=boxes)
    if tags is not None:
        tags = torch.tensor(tags).float()
        sample.gt_tags = LabelData(score=tags, label=(tags > 0).nonzero()[:, 0])
    return sample


def small_config(recipe, num_classes=3):
    """A shipped config with random weights and narrow layers."""
    from mmwsod.apis.configs import load_config
    from mmwsod.datasets.pipelines import nested_configs

    cfg = load_config(recipe)
    for part in nested_configs(list(cfg.values())):
        if "num_classes" in part:
            part.num_classes = num_classes
        if part.get("type") in ("TimmBackbone", "DilatedVGG16"):
            part.update(pretrained=False, **({"depth": 1} if part.get("frozen") else {}))
        elif part.get("type") == "RoIPoolFeatures":
            part.update(out_channels=16, pretrained=None)
        elif part.get("type") == "ResNet":
            part.update(init_cfg=None, norm_eval=False)
    return cfg


def narrow(cfg):
    """A config on DINOv2, with 32 channels throughout."""
    from mmwsod.datasets.pipelines import nested_configs

    for part in nested_configs([cfg.model, cfg.get("selector", {}).get("model")]):
        if part.get("type") == "TimmBackbone":
            part.update(embed_dim=32, num_heads=2)
        part.update({key: 32 for key in ("in_channels", "skip_channels", "channels") if key in part})
    return cfg


def random_sam(folder, tiny=True):
    """Save a SAM 2 with random weights: a very small one, or one of the default recipe's size."""
    import transformers

    trunk = dict(
        model_type="sam2_hiera_det_model",
        hidden_size=8,
        embed_dim_per_stage=[8, 16, 32, 64],
        blocks_per_stage=[1, 1, 2, 1],
        num_attention_heads_per_stage=[1, 2, 4, 8],
        global_attention_blocks=[3],
    )
    sizes = dict(
        vision_config=dict(backbone_config=trunk, backbone_channel_list=[64, 32, 16, 8], fpn_hidden_size=32),
        prompt_encoder_config=dict(hidden_size=32),
        mask_decoder_config=dict(hidden_size=32, mlp_dim=32, num_attention_heads=2, iou_head_hidden_dim=8),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = transformers.Sam2Model(transformers.Sam2Config(**sizes if tiny else {}))
        for weight in model.parameters():  # As initialised, every logit is nearly 0.
            if weight.ndim > 1:
                torch.nn.init.normal_(weight, std=1.5 * weight[0].numel() ** -0.5)
    # They are one matrix in the published weights.
    model.prompt_encoder.shared_embedding.load_state_dict(model.shared_image_embedding.state_dict())
    model.save_pretrained(folder)
    return folder


def shorten(cfg, sam):
    """Cut every stage down to a few steps on a few pixels, with the mask model in the folder ``sam``."""
    from mmwsod.datasets.pipelines import nested_configs

    changes = dict(
        LoadView=dict(shapes=[(56, 84)], bounds=()),
        Resize=dict(scale=(96, 64)),
        MaskProposals=dict(model_name=str(sam), scale=0.5, grid=2),
        PriorStage=dict(epochs=1, min_images=2, batch_size=2),
        PromptStage=dict(base=2, per_tag=1),
        TrainStage=dict(min_images_per_epoch=2),
        EpochBasedTrainLoop=dict(max_epochs=1),
        CellDetector=dict(window=6),
        LoggerHook=dict(interval=1),
    )
    for part in nested_configs(list(cfg.values())):
        part.update(changes.get(part.get("type"), {}))
        if "num_workers" in part:
            part.num_workers = 0
    return cfg


def skip_without_half_nms(detector, device, amp):
    from mmwsod.compat.missing_extension import standing_in

    if amp and device.type == "cpu" and "rcnn" in detector and not standing_in():
        pytest.skip("compiled mmcv's NMS, which an RPN calls, takes no bfloat16 on a CPU")


def weights(path):
    from mmwsod.models.weights import load_model

    return load_model(path)[0]


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def logged(folder, key):
    """Every value that runs in ``folder`` have logged under ``key``, in order."""
    files = sorted(folder.glob("*/vis_data/scalars.json"))
    lines = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return [line[key] for line in lines if key in line]


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def run_process(*command, env=None, **options):
    """Run a command on the CPU, with this interpreter first on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "CUDA_VISIBLE_DEVICES": "", **(env or {})}
    return subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True, **options)
