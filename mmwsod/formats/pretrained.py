"""Finding a pretrained model's files: in ``MMWSOD_WEIGHTS``, in Hugging Face's cache, or else online."""

import os
from contextlib import suppress
from pathlib import Path

from mmwsod.errors import UserError


def pretrained_file(repository: str, name: str) -> Path:
    """A file that is already here is used without asking the network."""
    from huggingface_hub import hf_hub_download, logging  # Takes half a second.

    model = repository.rpartition("/")[2]
    if (folder := os.environ.get("MMWSOD_WEIGHTS")) and (local := Path(folder, model, name)).is_file():
        return local
    with suppress(OSError, ValueError):
        return Path(str(hf_hub_download(repository, name, local_files_only=True)))
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # It would report each of its retries.
    try:
        return Path(str(hf_hub_download(repository, name)))
    except Exception as error:  # Its HTTP client has kinds of its own.
        raise UserError(
            f"Cannot download {name} of {repository} ({type(error).__name__}). Without a network, fetch "
            f"https://huggingface.co/{repository}/resolve/main/{name} elsewhere, save it as "
            f"{Path(folder or 'FOLDER', model, name)}, and set MMWSOD_WEIGHTS to {folder or 'FOLDER'}."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
