"""One box for each tag, with no training."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmwsod.apis.runs import run_on_tags
from mmwsod.apis.supervision import readable_tags
from mmwsod.engine import run_folder
from mmwsod.engine.stages.annotate import ANNOTATED
from mmwsod.formats.coco import read_boxes
from mmwsod.formats.files import read_json, refuse_foreign_json, write_json
from mmwsod.formats.labels import BoxSet


def annotate(
    data: str | Path,
    out: str | Path | None = None,
    recipe: str | Path = "annotate_dinov2-s_voc07",
    images: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    **reading: Any,
) -> BoxSet:
    """Box each tag by negative mining. The arguments are as for ``fit``, and ``out`` is a boxes file."""
    if out is not None:
        refuse_foreign_json(Path(out), ANNOTATED)
    tags = readable_tags(data, images, **reading)
    with run_on_tags(recipe, "AnnotateStage", tags, cfg_options) as folder:
        if out is not None:
            coco = read_json(folder / run_folder.BOXES)
            coco["info"]["image_folder"] = str(tags.paths[0]).removesuffix(str(Path(tags.names[0])))
            write_json(Path(out), coco)
        return read_boxes(folder / run_folder.BOXES)
