"""Train one network in this process, with no study."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnistsearch import training
from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.core.lengths import changed, total_epochs
from mnistsearch.core.settings import MAX_SEED, check_size, checked, whole
from mnistsearch.core.trials import Ancestry, Epoch
from mnistsearch.datasets import Dataset, load
from mnistsearch.datasets.loading import Source
from mnistsearch.export import folder
from mnistsearch.system.files import check_writable, write_atomically
from mnistsearch.training.runtime import configure, on_device
from mnistsearch.workers.devices import assign
from searchspace import Architecture, Recipe
from searchspace.recipe import MAX_EPOCHS

if TYPE_CHECKING:
    from mnistsearch.store import Study
    from mnistsearch.training import Trained

log = logging.getLogger(__name__)


def train(
    architecture: str | Architecture | None = None,
    *,
    dataset: Source | None = None,
    image_size: int | str | None = None,
    grey: bool = False,
    group: str | None = None,
    metric: str | None = None,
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
    teacher, own_seed, own_recipe, frame, ancestry = None, 0, Recipe(), None, Ancestry()
    if trial is not None:
        from mnistsearch.api.studies import get_study
        from mnistsearch.store import lineage, teachers

        study = get_study(study, storage=storage)
        repeated = study.trial(trial)
        architecture, own_seed = repeated.candidate.architecture, repeated.candidate.seed
        own_recipe = (repeated.result or repeated.candidate).recipe
        if dataset is not None:
            # Other images cannot use the lineage's weights, so its length goes to the last network.
            if repeated.candidate.inherited_epochs:
                epochs = math.ceil(total_epochs(repeated, study.summary["counts"]["train"]))
                afresh = {"epochs": min(epochs, MAX_EPOCHS), "rate": None, "prune_to": None}
                own_recipe = changed(own_recipe, afresh)
        else:
            dataset, candidate = study.dataset(), repeated.candidate.as_queued
            architecture, frame = candidate.architecture, candidate.frame
            ancestry = lineage.ancestry(study, candidate)
            if name := changed(own_recipe, changes).teacher:
                teacher = teachers.get(study, name)
    network, how = Architecture.parse(str(architecture)), changed(own_recipe, changes)
    seed = own_seed if seed is None else whole("seed", seed, 0, MAX_SEED)
    source = "mnist" if dataset is None else dataset
    dataset = load(source, image_size=image_size, grey=grey, group=group)
    if "balanced" not in changes and (metric or trial is None):
        how = replace(how, balanced=checked("metric", metric or dataset.usual_metric) == "balanced")
    for each in network, Architecture.parse(how.teacher) if how.teacher else network:
        check_size(each, dataset.task)
    if out is not None and dataset.encoding:
        check_writable(Path(out).with_suffix(".json"), overwrite=force)

    with on_device(_start(device)):
        from mnistsearch.workers.runs import inherited

        tutor = training.load(teacher) if teacher else None
        if ancestry.runs:
            log.info("First repeating the %d runs that it goes on from.", len(ancestry.runs))
        parent = inherited(ancestry, dataset, tutor)
        trained = training.train(
            network,
            dataset,
            how,
            seed,
            teacher=tutor,
            parent=parent,
            frame=frame,
            on_epoch=on_epoch,
        )
    if out is not None:
        _write(Path(out), training.save(trained.model), dataset)
    return trained


def _write(out: Path, model: bytes, dataset: Dataset) -> None:
    """Images that are not plain bytes can be read only with their scale, so it goes beside."""
    if not dataset.encoding:
        write_atomically({out: model})
        return
    figures = {"class_names": list(dataset.class_names), "preparation": dataset.preparation}
    folder.write(out.parent, {out.name: model}, out.with_suffix(".json").name, figures, force=True)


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
