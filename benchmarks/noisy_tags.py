"""Finding wrong tags, and classifying in spite of them, on the images of VOC07 that have one class.

    pip install cleanlab && python benchmarks/noisy_tags.py [--seeds 5]

The noise is injected. Seed 0 chose the settings, and is not among those reported.
"""

import argparse
import functools
import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from single_class_voc import Images, read_split
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from torch import Tensor
from torch.nn import functional

from mmwsod.models.annotators.auditor import Summary, audit_scores
from mmwsod.models.classifiers.memory import SelfOrganizingMemory, organise
from mmwsod.ops.memory import grid_side
from mmwsod.ops.neighbours import similarity_table
from mmwsod.ops.tag_trust import region_votes, relative_scores, tag_trust

LOOK_ALIKES = dict(cat="dog", cow="sheep", bus="car", bicycle="motorbike")
NOISES = "None", "20% flipped", "40% flipped", "30% to look-alikes", "Foreign images"
AUDITS = {"`audit`": ("probe", "regions"), **{f"`{name}` alone": (name,) for name in ("probe", "regions", "knn")}}


class Noisy(NamedTuple):
    images: Images
    given: Tensor
    table: Tensor  # Each region's best cosine with each image.

    @property
    def tags(self) -> Tensor:
        return 2 * functional.one_hot(self.given) - 1

    def votes(self) -> Tensor:
        tags, places = self.tags, torch.arange(len(self.given))
        tables = enumerate(self.table)
        return torch.stack([region_votes(table.float(), tags, places != own).amax(0) for own, table in tables])

    def own(self, values: Tensor) -> Tensor:
        return values.gather(1, self.given[:, None])[:, 0]


def add_noise(images: Images, classes: list[str], table: Tensor, noise: str, seed: int) -> Noisy:
    if noise != "Foreign images":
        images, table = images.where(kept := images.labels >= 0), table[kept][..., kept]
    generator, true = torch.Generator().manual_seed(seed), images.labels
    chance, others = (
        torch.rand(len(true), generator=generator),
        torch.randint(len(classes), true.shape, generator=generator),
    )
    given = torch.where(true < 0, others, true)
    if "flipped" in noise:
        shift = torch.randint(1, len(classes), true.shape, generator=generator)
        given = torch.where(chance < int(noise[:2]) / 100, (true + shift) % len(classes), true)
    for source, target in LOOK_ALIKES.items() if "look" in noise else ():
        given[(true == classes.index(source)) & (chance < 0.3)] = classes.index(target)
    return Noisy(images, given, table)


def probe(strength: float) -> LogisticRegression:
    return LogisticRegression(C=strength, class_weight="balanced", max_iter=200)


def tuned_strength(features: Tensor, given: Tensor) -> float:
    """By accuracy on a fifth of the noisy tags."""
    held = torch.arange(len(given)) % 5 == 0
    fitted = {value: probe(value).fit(features[~held], given[~held]) for value in (0.3, 1, 3, 10)}
    return max(fitted, key=lambda value: fitted[value].score(features[held], given[held]))


def train_head(batches: list[tuple[Tensor, Tensor]], num_classes: int, test: Tensor) -> Tensor:
    """As ``MemoryClassifier``'s, on the bags that the memory made. Returns its classes for ``test``."""
    torch.manual_seed(0)
    head = torch.nn.Linear(test.shape[1], num_classes)
    optimizer, scale = torch.optim.AdamW(head.parameters(), 1e-3), test.shape[1] ** 0.5
    for bags, labels in batches:
        optimizer.zero_grad()
        functional.cross_entropy(head(functional.normalize(bags) * scale), labels).backward()
        optimizer.step()
    return head(test * scale).argmax(1)


def memory_variants(data: Noisy, seed: int, ablate: bool) -> Iterator[tuple[str, Any, Any]]:
    """Each one's name, its memory if that scores tags, and its batches of bags."""
    rois, areas, sizes = data.images.rois, data.images.areas, (data.images.rois.shape[2], data.tags.shape[1])
    pairs = (data.tags > 0).nonzero()

    def run(
        rois: Tensor = rois, areas: Tensor = areas, curriculum: Any = None, keys: Any = None, **settings: Any
    ) -> Any:
        memory = SelfOrganizingMemory(*sizes, **settings)
        if keys is not None:
            memory.load_state_dict(
                dict(keys=keys, counts=torch.zeros(sizes[1], len(keys)), filled=torch.tensor(len(keys)))
            )
        batches = organise(memory, rois, areas, pairs, seed, **curriculum or {})
        return memory.tag_scores(rois, areas), batches

    yield "Memory", *run()
    everything = dict(curriculum=dict(warm_up=0, first=1, last=1), powers=(0, 0), lr=0)
    yield "Bags, equal weights", None, run(areas=(areas > 0).float(), **everything)[1]
    yield "Bags, area weights", None, run(**everything)[1]
    if ablate:
        centres = (
            KMeans(grid_side(sizes[1], len(rois)) ** 2, n_init=1, random_state=seed)
            .fit(rois[:, 0])
            .cluster_centers_
        )
        yield "Memory with k-means keys", *run(keys=functional.normalize(torch.tensor(centres).float()), lr=0)
        yield "Memory, radius 0", *run(radius=0)
        yield "Memory, no proposals", *run(rois[:, :1], areas[:, :1])
        yield "Memory, d-scores only", *run(powers=(1, 0))
        yield "Memory, r-scores only", *run(powers=(0, 1))
        yield "Memory, share fixed at 40%", *run(curriculum=dict(first=0.4))


def methods(
    data: Noisy, test: Images, strengths: list[float], seed: int, ablate: bool
) -> Iterator[tuple[str, Any, Any, Any]]:
    """Each one's name, its trust in each tag, the tags that it flags, and its classes for the test images."""
    images, given, tags = data.images, data.given, data.tags

    def retrained(kept: Tensor, labels: Tensor = given) -> np.ndarray:
        return probe(strengths[0]).fit(images.rois[kept, 0], labels[kept]).predict(test.rois[:, 0])

    yield "Linear probe", None, None, retrained(given >= 0)
    yield "Linear probe on clean tags", None, None, retrained(images.labels >= 0, images.labels)
    chances = cross_val_predict(probe(strengths[1]), images.features, given, cv=5, method="predict_proba")
    flagged = torch.from_numpy(find_label_issues(given.numpy(), chances, n_jobs=1))
    yield "cleanlab", get_label_quality_scores(given.numpy(), chances), flagged, retrained(~flagged)
    for name, parts in AUDITS.items():
        votes = data.votes() if "regions" in parts else None
        trust = data.own(tag_trust(audit_scores(Summary(images.features, votes, *[None] * 4), tags, parts), tags))
        yield name, trust, trust < 0.5, retrained(trust >= 0.5) if len(parts) > 1 else None
    means = functional.normalize((tags > 0).float().T @ images.features)
    yield "Cosine to the class mean", data.own(functional.normalize(images.features) @ means.T), None, None
    for name, scores, batches in memory_variants(data, seed, ablate):
        trust = None if scores is None else data.own(tag_trust(relative_scores(scores, tags), tags))
        yield (
            name,
            trust,
            None if trust is None else trust < 0.5,
            train_head(batches, tags.shape[1], test.rois[:, 0]),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(1, parser.parse_args().seeds + 1)
    (train, classes), test = read_split("trainval"), read_split("test")[0]
    test = test.where(test.labels >= 0)
    table = torch.cat(
        [similarity_table(rows.flatten(0, 1), train.regions).half() for rows in train.regions.split(64)]
    )
    noisy = functools.partial(add_noise, train, classes, table.unflatten(0, train.regions.shape[:2]))
    first = noisy(NOISES[1], 0)
    strengths = [tuned_strength(rows, first.given) for rows in (first.images.rois[:, 0], first.images.features)]
    print(f"{len(first.given)} training and {len(test.labels)} test images; the probes' C is {strengths}")

    results: Any = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for noise, seed in itertools.product(NOISES, seeds):
        data, start = noisy(noise, seed), time.process_time()
        wrong = data.given != data.images.labels
        for name, trust, flagged, predicted in methods(data, test, strengths, seed, noise == NOISES[1]):
            results["Seconds"][name][noise].append(time.process_time() - start)
            if trust is not None and wrong.any():
                results["AUROC"][name][noise].append(100 * roc_auc_score(wrong, -trust))
                results["Average precision"][name][noise].append(100 * average_precision_score(wrong, -trust))
            if flagged is not None and not wrong.any():
                results["False flags"][name][noise].append(int(flagged.sum()))
            if predicted is not None:
                results["Accuracy"][name][noise].append(100 * balanced_accuracy_score(test.labels, predicted))
            start = time.process_time()
    for measure, rows in results.items():
        noises = [noise for noise in NOISES if any(noise in row for row in rows.values())]
        print(f"\n| {' | '.join([measure, *noises])} |\n{'|---' * (len(noises) + 1)}|")
        for name, row in rows.items():
            cells = (f"{np.mean(row[one]):.2f} ± {np.std(row[one]):.2f}" if one in row else "" for one in noises)
            print(f"| {' | '.join([name, *cells])} |")


if __name__ == "__main__":
    main()
