"""The time and disk that the default recipe needs, scaled from a run on a CPU without bfloat16."""

from typing import Any

from mmwsod.formats.cache import cache_root
from mmwsod.formats.cache_space import free_bytes
from mmwsod.parallel import cores_per_process

_CORE_SECONDS_PER_IMAGE, _START_SECONDS, _MOST_USEFUL_CORES = 1.85, 60, 8
_BYTES_PER_IMAGE = 620_000


def estimate(images: int) -> dict[str, Any]:
    """With nothing cached, and with no zoom."""
    cores, cache = min(cores_per_process(), _MOST_USEFUL_CORES), cache_root().absolute()
    minutes = (_START_SECONDS + images * _CORE_SECONDS_PER_IMAGE / cores) / 60
    return dict(
        minutes=round(minutes),
        cores=cores,
        cache=str(cache),
        gigabytes=round(images * _BYTES_PER_IMAGE / 1e9, 2),
        free_gigabytes=round(free_bytes() / 1e9, 2),
    )


def describe_estimate(cost: dict[str, Any]) -> str:
    short = " That is too little: set MMWSOD_CACHE to another disk." * (cost["gigabytes"] > cost["free_gigabytes"])
    cores = "one CPU core" if cost["cores"] == 1 else f"{cost['cores']} CPU cores"
    return (
        f"With nothing cached, the default recipe needs about {cost['minutes']} minutes on {cores}, "
        f"and {cost['gigabytes']:g} GB in {cost['cache']}, where {cost['free_gigabytes']:.0f} GB are "
        f"free.{short} Small objects in large images take up to five times both, and a GPU far less time."
    )
