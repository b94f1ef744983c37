"""Which images an epoch draws: those that the network gets wrong more often than the rest.

Once most images are easy, most of a uniform batch gives no gradient. Each image is weighted by
the inverse of its chance, so the loss that is minimised stays the same, and only its gradient is
less noisy (importance sampling, as in Katharopoulos and Fleuret, 2018).
"""

import numpy as np


class Focus:
    def __init__(self, count: int, share: float, worth: np.ndarray | None = None):
        """Images are also drawn by their `worth` in the loss, whose mean is one."""
        self.share, self._worth = share, worth
        #: The probability that each image's label lately missed out on; negative until it is seen.
        self.misses = np.full(count, -1, "float32")
        #: Each image's weight in the loss, for the latest draw.
        self.weights = np.ones(count, "float32")

    def note(self, rows: np.ndarray, misses: np.ndarray) -> None:
        before, misses = self.misses[rows], np.maximum(misses, 0)
        self.misses[rows] = np.where(before < 0, misses, (before + misses) / 2)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """An epoch's rows in a random order. Each comes as often as is due, to within one."""
        count = len(self.misses)
        order = rng.permutation(count).astype("int32")
        focused = self.share and self.misses.max() >= 0
        if not focused and self._worth is None:
            return order
        worth = due = np.ones(count) if self._worth is None else self._worth
        if focused:
            # The root, since an image's next warp may be harder than its last.
            hardness = worth * np.sqrt(np.abs(self.misses) + 1e-6, dtype="float64")
            due = (1 - self.share) * worth + self.share * hardness / hardness.mean()
        self.weights = (worth / due).astype("float32")
        # Points a unit apart fall into stretches of these lengths; each stretch's end is counted.
        ends = np.floor(np.cumsum(due)[:-1] + 1 - rng.random()).astype("intp")
        return np.bincount(ends, minlength=count)[:count].cumsum(dtype="int32")[order]
