"""A seeded chooser that takes every value equally often, so that rare corners are reached."""

import random


class Uniform:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def suggest_categorical(self, name, choices):
        return self.rng.choice(choices)

    def suggest_float(self, name, low, high):
        return self.rng.uniform(low, high)
