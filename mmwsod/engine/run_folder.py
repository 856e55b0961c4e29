"""The files of a run folder."""

from mmengine import Config

from mmwsod.formats import checks

CONFIG, MODEL, BOXES, TAGS, STAGE_RECORDS = "config.py", "model.pth", "boxes.json", "tags.json", "stages.json"
REPORT = "report.html"
GIVEN_BOXES, UNLABELED, TAG_WEIGHTS = "given_boxes.json", "unlabeled.json", "tag_weights.json"
RESULTS = CONFIG, MODEL, BOXES, REPORT, STAGE_RECORDS, checks.FILE_NAME


def min_score(cfg: Config) -> float:
    """The lowest score worth showing. Each head has its own scale."""
    return cfg.get("test_min_score", checks.USUAL_MIN_SCORE)


def config_text(cfg: Config) -> str:
    """The whole config, with no ``_base_``, less what belongs to one launch."""
    settings = cfg.to_dict()
    if settings.pop("resume", False):
        settings["load_from"] = None
    text = Config(
        {key: value for key, value in settings.items() if key not in ("work_dir", "launcher")}
    ).pretty_text
    return text.replace("{{", r"{\x7b")  # mmengine would take this, in a user's path, for a template.
