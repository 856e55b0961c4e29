"""Loading one view of an image, as pixels or as cached features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes

from mmwsod.datasets.transforms.proposals import mark_proposals_moved
from mmwsod.datasets.views import View
from mmwsod.errors import UserError
from mmwsod.formats.images import image_shape, nearest_shape


@TRANSFORMS.register_module()
class LoadView(BaseTransform):
    """Load, resize and perhaps flip an image, moving its ``proposals`` and ``gt_bboxes`` along.

    An image has only a few possible views, so the features of each can be cached. Sets ``img`` (or
    ``features``), ``img_shape``, ``ori_shape``, ``scale_factor``, ``flip``, ``flip_direction`` and
    ``homography_matrix``, as mmdet's ``LoadImageFromFile``, ``Resize`` and ``RandomFlip`` do together.

    Args:
        shapes: (height, width) pairs. The image is stretched to the one nearest its aspect ratio.
        bounds: Instead of ``shapes``: (height, width) pairs, one chosen at random, within which the
            image is made as large as its aspect ratio allows. They are not swapped for portrait images.
        flip_prob: The chance of a horizontal flip.
        zoom: Multiplies ``shapes``. ``ZoomStage`` sets it.
        second_view: With cached features, also set ``second_view``: a flip, turn or crop, for ``S4OD``'s
            consistency term. Given pixels, that model makes its own.
        features_folder: Read cached features from here, and no pixels. ``FeatureStage`` sets it.
    """

    def __init__(
        self,
        shapes: Sequence[Sequence[int]] = (),
        bounds: Sequence[Sequence[int]] = (),
        flip_prob: float = 0.0,
        zoom: int = 1,
        features_folder: str | None = None,
        second_view: bool = False,
    ) -> None:
        if bool(shapes) == bool(bounds):
            raise UserError("LoadView needs either shapes or bounds, and not both.")
        self.shapes = [(height * zoom, width * zoom) for height, width in shapes]
        self.bounds = bounds
        self.flip_prob = flip_prob
        self.features_folder = features_folder
        self.second_view = second_view

    def _shapes_for(self, height: int, width: int) -> list[tuple[int, int]]:
        if self.shapes:
            return [nearest_shape(self.shapes, height, width)]
        factors = (min(rows / height, columns / width) for rows, columns in self.bounds)
        return [(max(1, round(height * factor)), max(1, round(width * factor))) for factor in factors]

    def possible_views(self, image: str | Path) -> list[View]:
        flips = [False] * (self.flip_prob < 1) + [True] * (self.flip_prob > 0)
        views = [View(shape, flip) for shape in self._shapes_for(*image_shape(image)) for flip in flips]
        return views + [view.second(image) for view in views if self.second_view]

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        image = results["img_path"]
        height, width = image_shape(image)
        shapes = self._shapes_for(height, width)
        view = View(shapes[np.random.randint(len(shapes))], bool(np.random.rand() < self.flip_prob))
        if self.features_folder is None:
            results["img"] = view.render(image)
        else:
            results["features"] = view.load_features(Path(self.features_folder), image)
            if self.second_view:
                second = view.second(image)
                results["second_view"] = second.change, second.load_features(Path(self.features_folder), image)

        scale = view.shape[1] / width, view.shape[0] / height
        homography = np.diag([*scale, 1]).astype(np.float32)
        if view.flip:
            homography[0] = -scale[0], 0, view.shape[1]
        results.update(
            ori_shape=(height, width),
            img_shape=view.shape,
            scale_factor=scale,
            flip=view.flip,
            flip_direction="horizontal" if view.flip else None,
            homography_matrix=homography,
        )
        if "gt_bboxes" in results:
            results["gt_bboxes"] = _moved(results["gt_bboxes"], scale, view)
        if "proposals" in results:
            results["proposals"] = _moved(results["proposals"], scale, view).numpy()
            mark_proposals_moved(results)
        if "proposals_masks" in results and view.flip:
            results["proposals_masks"] = results["proposals_masks"][:, :, ::-1].copy()
        return results


def _moved(boxes: Any, scale: tuple[float, float], view: View) -> HorizontalBoxes:
    moved = HorizontalBoxes(getattr(boxes, "tensor", boxes))
    moved.rescale_(scale)
    if view.flip:
        moved.flip_(view.shape)
    return moved
