"""MI-SVM (Andrews et al., NIPS 2002), started from negative mining's picks."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from mmwsod.ops.negative_mining import standardise


def refine_picks(
    features: Sequence[Tensor], scores: Sequence[Tensor], negatives: Tensor, rounds: int
) -> list[int]:
    """One class's box in each of its images, by a linear SVM's score and the mining score, both standardised.

    Args:
        features: (N, D) for each positive image's boxes, best first.
        scores: (N,) their mining scores.
        negatives: (J, R, D) for the boxes of images without the class. Each round adds each one's hardest.
        rounds: It stops sooner if no pick changes and no negative is new.
    """
    from sklearn.exceptions import ConvergenceWarning  # Takes a second.
    from sklearn.svm import LinearSVC

    picks, negatives = [0] * len(features), negatives.float()
    used = torch.zeros(negatives.shape[:2], dtype=torch.bool)
    used[:, 0] = True
    for _ in range(rounds):
        examples = torch.cat(
            [torch.stack([rows[pick] for rows, pick in zip(features, picks, strict=True)]), negatives[used]]
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Only the order of an image's boxes is used.
            svm = LinearSVC(C=1, class_weight="balanced", dual=False)
            svm.fit(examples.numpy(), (torch.arange(len(examples)) < len(picks)).numpy())
        weights = negatives.new_tensor(svm.coef_[0])
        merits = (
            standardise(rows.float() @ weights) + standardise(mined)
            for rows, mined in zip(features, scores, strict=True)
        )
        before, picks = picks, [int(merit.argmax()) for merit in merits]
        hardest = (negatives @ weights).argmax(1, keepdim=True)
        if picks == before and used.gather(1, hardest).all():
            break
        used.scatter_(1, hardest, True)
    return picks
