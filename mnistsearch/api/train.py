"""Train one network in this process, with no study."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnistsearch import training
from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.core.lengths import changed
from mnistsearch.core.settings import MAX_SEED, check_size, whole
from mnistsearch.core.trials import Epoch
from mnistsearch.datasets import Dataset, load
from mnistsearch.system.files import check_writable, write_atomically
from mnistsearch.training.runtime import configure, on_device
from mnistsearch.workers.devices import assign
from searchspace import Architecture, Recipe

if TYPE_CHECKING:
    from mnistsearch.store import Study
    from mnistsearch.training import Trained

log = logging.getLogger(__name__)


def train(
    architecture: str | Architecture | None = None,
    *,
    dataset: str | Path | Dataset | None = None,
    image_size: int | str | None = None,
    grey: bool = False,
    trial: int | None = None,
    study: "Study | str | None" = None,
    storage: str | None = None,
    seed: int | None = None,
    device: str = "auto",
    out: str | Path | None = None,
    force: bool = False,
    on_epoch: Callable[[Epoch, int], None] | None = None,
    **recipe: Any,
) -> "Trained":
    """Train an architecture, or repeat a study's trial, and return its model and result.

    Further keywords are recipe keys. With `trial`, whatever is given replaces the trial's own.
    """
    if (architecture is None) == (trial is None):
        raise InputError("give either an architecture, such as 'conv8 maxpool gap', or --trial.")
    if study is not None and trial is None:
        raise InputError("--study says whose trial to repeat. Give --trial, or leave it out.")
    if out is not None:
        _check_target(Path(out), force)
    changes = {key: value for key, value in recipe.items() if value is not None}
    teacher, own_seed, own_recipe = None, 0, Recipe()
    if trial is not None:
        from mnistsearch.api.studies import get_study
        from mnistsearch.store import teachers

        study = get_study(study, storage=storage)
        repeated = study.trial(trial)
        architecture, own_seed = repeated.candidate.architecture, repeated.candidate.seed
        own_recipe = (repeated.result or repeated.candidate).recipe
        if dataset is None:
            dataset = study.dataset()
            if name := changed(own_recipe, changes).teacher:
                teacher = teachers.get(study, name)
    network, how = Architecture.parse(str(architecture)), changed(own_recipe, changes)
    seed = own_seed if seed is None else whole("seed", seed, 0, MAX_SEED)
    if not isinstance(dataset, Dataset):
        dataset = load("mnist" if dataset is None else dataset, image_size=image_size, grey=grey)
    elif image_size or grey:
        raise InputError("--image-size and --grey apply to files. Give --dataset with them.")
    for each in network, Architecture.parse(how.teacher) if how.teacher else network:
        check_size(each, dataset.task)

    with on_device(_start(device)):
        tutor = training.load(teacher) if teacher else None
        trained = training.train(network, dataset, how, seed, teacher=tutor, on_epoch=on_epoch)
    if out is not None:
        write_atomically({Path(out): training.save(trained.model)})
    return trained


def _start(device: str) -> str:
    """Start the back end, and return the device to train on."""
    try:
        configure(chosen := assign(device, 1)[0].device)
        return chosen
    except MnistsearchError as error:
        if device != "auto":
            raise
        log.warning("Training on the CPU: %s", error)
        return "cpu"


def _check_target(out: Path, force: bool) -> None:
    """Refuse before the training, not after it."""
    if out.suffix != ".keras" or out.is_dir():
        raise InputError(f"cannot write a model to {out}. Give --out a file ending in .keras.")
    check_writable(out, overwrite=force)
