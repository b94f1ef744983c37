"""How long one run is: its steps, its checks on validation, and their cutting to a deadline."""

import math
from dataclasses import replace

from mnistsearch.core.deadlines import LEAST_STEPS, Deadline, Speed, affordable_steps
from searchspace import Recipe
from searchspace.recipe import MAX_EPOCHS

#: A run that has fallen behind its plan is stopped this many seconds after the deadline.
TOLERANCE = 1.0
#: Between two checks on the way, a run trains on this many times as many images as a check reads.
CHECK_GAP = 25
#: A run with fewer checks than this draws its curve from glances at a sample of validation: at most
#: so many, of at least so many images each, and in all for this share of its steps.
FEW_CHECKS, GLANCES, GLANCE_IMAGES, GLANCE_SHARE = 5, 8, 256, 0.02
#: Fetching a glance's images takes about as long as this many steps.
GLANCE_OVERHEAD = 3


class Length:
    """Every cut is written into `recipe`, which therefore repeats the run."""

    def __init__(self, recipe: Recipe, steps_per_epoch: int, check_steps: int) -> None:
        self.recipe, self._steps_per_epoch = recipe, steps_per_epoch
        self._set(recipe.steps or (recipe.epochs or 1) * steps_per_epoch)
        #: Whether every epoch's validation loss steers the run.
        self._watches_loss = bool(recipe.stop_after) or recipe.schedule == "plateau"
        seldom = max(
            math.ceil(self.epochs / 20), math.ceil(CHECK_GAP * check_steps / steps_per_epoch)
        )
        self._check_every = 1 if self._watches_loss else seldom
        #: Once it is cut, about how long the whole run would have taken.
        self.uncut_seconds: float | None = None

    @property
    def end(self) -> int:
        """The step after which the run stops."""
        return min(self.schedule_steps, self.recipe.max_steps or self.schedule_steps)

    @property
    def checks(self) -> int:
        return math.ceil(self.epochs / self._check_every)

    def checks_after(self, epoch: int) -> bool:
        return (self.epochs - epoch) % self._check_every == 0

    def glances(self, most_steps: int) -> tuple[list[float], int]:
        """The steps after which a glance is due, and how many steps each takes."""
        spare = int(GLANCE_SHARE * self.schedule_steps)
        least = min(math.ceil(GLANCE_IMAGES / self.recipe.batch), most_steps)
        count = min(spare // (least + GLANCE_OVERHEAD), GLANCES)
        if not count or (self.checks >= FEW_CHECKS and not self.recipe.prune_to):
            return [], 0
        due = [self.schedule_steps * (at + 1) / (count + 1) for at in range(count)]
        return due, min(spare // count - GLANCE_OVERHEAD, most_steps)

    def plan(self, deadline: Deadline, speed: Speed) -> None:
        """If time is short, drop the checks on the way, and then steps."""
        if speed.seconds(self.end, self.checks) < deadline.left:
            return
        if not self._watches_loss:
            self._check_every = self.epochs
        steps = affordable_steps(self.end, speed, deadline)
        # Any other schedule does not depend on its length, and is simply stopped in time.
        if steps < self.end and self.recipe.schedule == "linear" and not self.recipe.stop_after:
            self._note_cut(speed)
            self.recipe = replace(self.recipe, steps=steps, max_steps=None)
            self._set(steps)

    def keep_to(self, deadline: Deadline, speed: Speed, done: int, coming: int) -> None:
        """Bring the end forward if the coming steps would leave no time for validation."""
        room = (deadline.left + TOLERANCE - speed.validation(done + coming)) / speed.step
        end = max(done + max(int(room), 1), LEAST_STEPS)
        if deadline.may_cut and room < coming and end < self.end:
            self._note_cut(speed)
            self.recipe = replace(self.recipe, max_steps=end)

    def _set(self, steps: int) -> None:
        self.epochs = min(math.ceil(steps / self._steps_per_epoch), MAX_EPOCHS)
        self.schedule_steps = min(steps, self.epochs * self._steps_per_epoch)
        self.recipe = replace(self.recipe, epochs=self.epochs)

    def _note_cut(self, speed: Speed) -> None:
        checks = self.epochs if self._watches_loss else 1
        self.uncut_seconds = self.uncut_seconds or speed.compiling + speed.seconds(self.end, checks)
