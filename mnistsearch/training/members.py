"""The members of a cohort: networks that train together, in one compiled step."""

from collections.abc import Sequence
from dataclasses import dataclass

from mnistsearch.core.errors import InputError
from mnistsearch.training.checkpoints import Checkpoint
from searchspace import Architecture, Recipe
from searchspace.channels import channels_of, widest
from searchspace.recipe import COHORT_KEYS


@dataclass(frozen=True)
class Member:
    architecture: Architecture
    recipe: Recipe
    seed: int
    #: It starts from these weights, as far as they fit.
    parent: Checkpoint | None = None


def frame_of(members: Sequence[Member], frame: Architecture | None) -> Architecture:
    """The network of which each member is a mask. Raises InputError if they are no cohort."""
    networks = [member.architecture for member in members] + ([frame] if frame else [])
    for network in networks:
        if channels_of(network).narrowest != channels_of(networks[0]).narrowest:
            raise InputError(
                f"{networks[0]} and {network} differ in more than widths. Train them apart."
            )
    least = widest(networks)
    if frame and frame != least:
        raise InputError(f"the frame {frame} is too narrow. Widen it to {least}.")
    for key in COHORT_KEYS:
        if len({getattr(member.recipe, key) for member in members}) > 1:
            raise InputError(f"the members of a cohort differ in {key}. Train them apart.")
    if len(members) > 1 and any(
        member.recipe.stop_after or member.recipe.schedule == "plateau" for member in members
    ):
        raise InputError("plateau and stop_after follow one network's loss. Train it alone.")
    return least
