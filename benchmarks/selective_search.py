"""Our selective search against OpenCV's fast mode: one thread each, the same images, in one run.

    python -m venv opencv && opencv/bin/pip install opencv-contrib-python-headless
    python benchmarks/selective_search.py TRUTH --opencv-python opencv/bin/python [--count 200]

OpenCV's contrib wheel overwrites opencv-python, so it runs this file in an environment of its own.
Both sides are timed from decoded pixels to boxes, after a warm-up, in CPU seconds.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np


def opencv_fast(bgr: np.ndarray) -> np.ndarray:
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(bgr)
    search.switchToSelectiveSearchFast()
    boxes = search.process()
    boxes[:, 2:] += boxes[:, :2]
    return boxes


def timed(search: Callable[[np.ndarray], np.ndarray], paths: list[str]) -> dict[str, Any]:
    cv2.setNumThreads(1)
    search(cv2.imread(paths[0]))
    seconds, boxes = 0.0, []
    for image in map(cv2.imread, paths):
        start = time.process_time()
        found = search(image)
        seconds += time.process_time() - start
        boxes.append(found.tolist())
    return dict(seconds=seconds / len(paths), boxes=boxes)


def main() -> None:
    from mmwsod.evaluation.scores import proposal_recall
    from mmwsod.formats.data import read_truth
    from mmwsod.formats.image_names import ImageFolder
    from mmwsod.proposals import SelectiveSearch
    from mmwsod.proposals.selective_search import selective_search

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("truth", help="a VOC, COCO or YOLO data set")
    parser.add_argument("--opencv-python", required=True)
    parser.add_argument("--count", type=int, default=200, help="images, spread evenly over the set")
    arguments = parser.parse_args()

    truth, root = read_truth(arguments.truth)
    objects = truth.images[:: max(1, len(truth.images) // arguments.count)][: arguments.count]
    folder, settings = ImageFolder(root), SelectiveSearch().settings
    paths = [str(folder.require(image.name, arguments.truth)) for image in objects]
    theirs = subprocess.check_output(
        [arguments.opencv_python, __file__, "--as-opencv"], input=json.dumps(paths), text=True
    )
    ours = timed(lambda bgr: selective_search(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), **settings), paths)

    print(f"{len(paths)} images, {sum((~image.ignored).sum() for image in objects)} objects\n")
    print("| | Seconds an image | Boxes an image | Recall at IoU 0.5 | At 0.7 |\n|---|---|---|---|---|")
    for name, result in (("OpenCV, fast mode", json.loads(theirs)), ("mmwsod", ours)):
        boxes = [np.array(rows, float) for rows in result["boxes"]]
        recalls = " | ".join(f"{recall:.3f}" for recall in proposal_recall(boxes, objects).values())
        print(f"| {name} | {result['seconds']:.3f} | {np.mean([len(rows) for rows in boxes]):.0f} | {recalls} |")


if __name__ == "__main__":
    if sys.argv[1:] == ["--as-opencv"]:
        json.dump(timed(opencv_fast, json.load(sys.stdin)), sys.stdout)
    else:
        main()
