"""Networks for tests: sampled so that rare corners are reached, and pruned without training."""

import random

from searchspace.channels import channels_of


class Uniform:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def suggest_categorical(self, name, choices):
        return self.rng.choice(choices)

    def suggest_float(self, name, low, high):
        return self.rng.uniform(low, high)


def pruned(architecture, most, task):
    """Stands in for pruning: the widest layer loses a channel until the network fits."""
    channels = channels_of(architecture)
    widths = list(channels.widths)
    while most and channels.resized(widths).params(task) > most:
        widths[widths.index(max(widths))] -= 1
    return channels.resized(widths)
