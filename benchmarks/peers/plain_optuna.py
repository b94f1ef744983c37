"""The script that one would write by hand: Optuna's TPE on size and accuracy, and `model.fit`."""

import sys

import common
import keras
import optuna

EPOCHS = 5


def objective(trial: optuna.Trial) -> tuple[int, float]:
    depth = trial.suggest_int("depth", *common.DEPTHS)
    widths = [trial.suggest_int(f"width{i}", *common.WIDTHS, log=True) for i in range(depth + 1)]
    if common.size(widths) > common.BUDGET:
        raise optuna.TrialPruned
    keras.backend.clear_session()
    model = common.build(widths, trial.suggest_categorical("activation", common.ACTIVATIONS))
    rate = trial.suggest_float("rate", *common.RATES, log=True)
    return common.size(widths), common.train(model, widths, rate, EPOCHS)


if __name__ == "__main__":
    keras.utils.set_random_seed(seed := int(sys.argv[1]))
    sampler = optuna.samplers.TPESampler(seed=seed)
    optuna.create_study(directions=["minimize", "maximize"], sampler=sampler).optimize(objective)
