"""Finding tags that are probably wrong, and tags that are probably missing."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmwsod.apis.runs import run_on_tags
from mmwsod.apis.supervision import readable_tags
from mmwsod.engine.stages.audit import MISSING, SHEETS, SUSPECTS, WEIGHTS, read_doubtful
from mmwsod.errors import UserError
from mmwsod.formats.files import atomic_path, refuse_foreign_json
from mmwsod.formats.tag_weights import VERSION_KEY


@dataclass
class Audit:
    """Lists of image, tag and trust, least trusted first. A missing tag's trust is that in its absence."""

    wrong: list[tuple[str, str, float]]
    missing: list[tuple[str, str, float]]


def audit(
    data: str | Path,
    out: str | Path,
    recipe: str | Path = "audit_dinov2-s_voc07",
    images: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    **reading: Any,
) -> Audit:
    """Write lists, pictures and ``tag_weights.json`` into the folder ``out``. The tags are only read."""
    files = [Path(out, name) for name in (WEIGHTS, SUSPECTS, MISSING, *SHEETS)]
    refuse_foreign_json(files[0], VERSION_KEY)
    if not files[0].exists() and (taken := [file for file in files if file.exists()]):
        raise UserError(f"{taken[0]} exists and is not from audit. Choose another --out.")
    if Path(data).is_dir() and Path(out).resolve().is_relative_to(Path(data).resolve()):
        raise UserError(f"--out {out} is inside {data}, where its files would be taken for data. Choose another.")
    with run_on_tags(recipe, "AuditStage", readable_tags(data, images, **reading), cfg_options) as folder:
        for file in files:
            file.unlink(missing_ok=True)
            if (folder / file.name).exists():
                with atomic_path(file) as temporary:
                    shutil.copyfile(folder / file.name, temporary)
    return Audit(*(read_doubtful(Path(out, name)) for name in (SUSPECTS, MISSING)))
