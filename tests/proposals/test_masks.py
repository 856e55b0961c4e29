import numpy as np
import pytest
import torch

from mmwsod import UserError
from mmwsod.apis.propose import propose
from mmwsod.datasets import LoadRegionProposals, LoadView, PackWeakInputs
from mmwsod.formats.cache import file_digest
from mmwsod.formats.prompts import write_prompts
from mmwsod.proposals import MaskProposals
from mmwsod.proposals.sam import PointSegmenter
from tests.helpers import save_image


@pytest.fixture
def calls(monkeypatch):
    """Stands in for SAM: for any point, a square to its lower right, a surer half of that, and nothing."""
    seen = []

    def segment(image, points):
        seen.append((image.shape, len(points)))
        height, width = image.shape[0] // 4, image.shape[1] // 4
        logits = torch.full((len(points), 3, height, width), -9.0)
        for masks, (x, y) in zip(logits, (points * torch.tensor([width, height])).long().tolist(), strict=True):
            masks[0, y : y + height // 4, x : x + width // 4] = -1.4
            masks[1, y : y + height // 8, x : x + width // 4] = 9
        return logits.flatten(0, 1), torch.ones(3 * len(points))

    monkeypatch.setattr(PointSegmenter, "__init__", lambda *_: None)
    monkeypatch.setattr(PointSegmenter, "__call__", lambda self, *batch: list(map(segment, *batch)))
    return seen


def prompted(tmp_path, points):
    image = save_image(tmp_path / "image.jpg", height=60, width=80)
    write_prompts(tmp_path / "prompts.json", {file_digest(image): points})
    return image, dict(type="MaskProposals", prompts=str(tmp_path / "prompts.json"))


@pytest.mark.parametrize(("zoom", "pixels"), [(1, (384, 512, 3)), (2, (576, 768, 3))])
def test_boxes_and_masks_are_in_place_and_cached(tmp_path, empty_cache, calls, zoom, pixels):
    image, source = prompted(tmp_path, [[0.5, 0.25]])
    for _ in range(2):
        regions = MaskProposals(prompts=source["prompts"], zoom=zoom).regions(image)
    assert calls == [(pixels, 1)]
    assert regions["boxes"].tolist() == [[40, 15, 60, 22.5], [40, 15, 60, 30]]
    expected = np.zeros((24 * zoom, 32 * zoom))
    expected[6 * zoom : 12 * zoom, 16 * zoom : 24 * zoom] = 255
    assert np.array_equal(regions["masks"][1], expected)


def test_a_mask_of_the_ground_is_boxed_at_its_hole(tmp_path, empty_cache, calls, monkeypatch):
    logits = torch.full((3, 96, 128), 9.0)
    logits[:, 24:48, 64:96] = -9
    monkeypatch.setattr(PointSegmenter, "__call__", lambda *_: [(logits, torch.ones(3))])
    image, source = prompted(tmp_path, [[0.1, 0.1]])
    assert MaskProposals(prompts=source["prompts"])(image).tolist() == [[40, 15, 60, 30]]


def test_other_points_are_another_cache_entry(tmp_path, empty_cache, calls):
    for x in (0.5, 0.25):
        image, source = prompted(tmp_path, [[x, 0.25]])
        assert MaskProposals(prompts=source["prompts"])(image)[0, 0] == 80 * x


def test_masks_flip_with_the_image(tmp_path, empty_cache, calls):
    image, source = prompted(tmp_path, [[0.125, 0.25]])
    results = LoadView(shapes=[(24, 32)], flip_prob=1)(LoadRegionProposals(source)(dict(img_path=str(image))))
    proposals = PackWeakInputs()(results)["data_samples"].proposals
    assert proposals.bboxes[1].tolist() == pytest.approx([20, 6, 28, 12])
    assert proposals.masks[1, 6:12, 20:28].sum() == proposals.masks[1].sum() == 48 * 255


def test_an_image_with_no_points_gets_the_whole_image_and_no_model(tmp_path, empty_cache, calls):
    image, source = prompted(tmp_path, [])
    results = LoadRegionProposals(source)(dict(img_path=str(image)))
    assert results["proposals"].tolist() == [[0, 0, 80, 60]]
    assert (results["proposals_masks"] == np.full((1, 24, 32), 255)).all()
    assert not calls


def test_the_command_prompts_on_a_grid(tmp_path, empty_cache, calls):
    image = save_image(tmp_path / "image.jpg")
    assert len(propose([image], method="masks", grid=2).boxes["image.jpg"]) == 2 * 4
    with pytest.raises(UserError, match="--max-pixels does not apply to --method masks"):
        propose([image], method="masks", max_pixels=5)


def test_the_segmenter_gives_what_the_published_implementation_does(tiny_sam, float32_only):
    from transformers import Sam2Config, Sam2Model

    images = np.random.default_rng(0).integers(0, 255, (2, 128, 128, 3), np.uint8)
    prompts = [torch.rand(5, 2), torch.rand(9, 2)]
    found = PointSegmenter(str(tiny_sam), torch.device("cpu"))(list(images), prompts)
    config = Sam2Config.from_pretrained(tiny_sam)
    config.vision_config.backbone_config.window_size_per_stage = [8, 4, 8, 4]
    model = Sam2Model.from_pretrained(tiny_sam, config=config).eval()
    model.backbone_feature_sizes = [[32, 32], [16, 16], [8, 8]]
    model.prompt_encoder.image_embedding_size, model.prompt_encoder.input_image_size = (8, 8), 128
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    for image, points, (logits, confidence) in zip(images, prompts, found, strict=True):
        pixels = ((torch.tensor(image) / 255 - mean) / std).permute(2, 0, 1)
        expected = model(pixel_values=pixels[None], input_points=points[None, :, None] * 128 - 0.5)
        torch.testing.assert_close(logits, expected.pred_masks.flatten(0, 2), atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(confidence, expected.iou_scores.flatten(), atol=1e-3, rtol=0)


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(UserError, match=f"Cannot load the mask model {tmp_path}"):
        PointSegmenter(str(tmp_path), torch.device("cpu"))
