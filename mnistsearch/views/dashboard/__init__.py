"""optuna-dashboard on a store, read-only, with the front and each trial's details added."""
