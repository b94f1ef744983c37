"""KerasTuner's Hyperband over the same networks. A promoted trial goes on from its weights."""

import sys
import tempfile

import common
import keras
import keras_tuner

LONGEST = 18


class Tuner(keras_tuner.Hyperband):
    def run_trial(self, trial: keras_tuner.engine.trial.Trial, weights: dict) -> float:
        hp = trial.hyperparameters
        widths = [hp[f"width{index}"] for index in range(hp["depth"] + 1)]
        # Narrowing a network that is too large keeps its place in the bracket from going to waste.
        while common.size(widths) > common.BUDGET:
            widths[widths.index(max(widths))] -= 1
        keras.backend.clear_session()
        model = common.build(widths, hp["activation"])
        if "tuner/trial_id" in hp:
            model.set_weights(weights[hp["tuner/trial_id"]])
        epochs = hp["tuner/epochs"] - hp["tuner/initial_epoch"]
        accuracy = common.train(model, widths, hp["rate"], epochs)
        weights[trial.trial_id] = model.get_weights()
        return -accuracy


if __name__ == "__main__":
    keras.utils.set_random_seed(seed := int(sys.argv[1]))
    space = keras_tuner.HyperParameters()
    space.Int("depth", *common.DEPTHS)
    for index in range(common.DEPTHS[1] + 1):
        space.Int(f"width{index}", *common.WIDTHS, sampling="log")
    space.Choice("activation", common.ACTIVATIONS)
    space.Float("rate", *common.RATES, sampling="log")
    with tempfile.TemporaryDirectory() as folder:
        tuner = Tuner(
            max_epochs=LONGEST,
            hyperband_iterations=100,
            hyperparameters=space,
            seed=seed + 1,  # it takes zero for no seed
            directory=folder,
        )
        tuner.oracle.verbose = 0
        tuner.search({})
