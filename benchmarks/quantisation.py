"""What int8 costs each model of a study's front, in accuracy against float.

python benchmarks/quantisation.py [NAME] [--storage URL]
"""

import argparse
import tempfile
from pathlib import Path

from mnistsearch import Store, export_model
from mnistsearch.cli import output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", nargs="?", help="the study; the newest by default")
    parser.add_argument("--storage")
    parser.add_argument("--min-params", type=int, default=400, help="skip smaller front models")
    arguments = parser.parse_args()
    study = Store(arguments.storage, create=False).study(arguments.name)
    keys = ["float_val", "untuned_val", "val", "device_val", "float_test", "test"]
    rows, costs = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for trial in study.front():
            if trial.params >= arguments.min_params:
                made = export_model(study, "tflite", folder, trial=trial.number, force=True)
                accuracies = [made.get(f"{key}_accuracy") for key in keys]
                costs.append(accuracies[0] - min(filter(None, accuracies[2:4])))
                tuned = "yes" if made["fine_tuned"] else "no"
                percents = map(output.percent, accuracies)
                rows.append(
                    [trial.number, trial.params, *percents, f"{100 * costs[-1]:.2f}", tuned]
                )
    header = ["float", "untuned", "int8", "on device", "float test", "int8 test", "cost"]
    output.print_table(["trial", "params", *header, "fine-tuned"], rows)
    print(f"\nThe worst cost is {100 * max(costs, default=0):.2f} points.")


if __name__ == "__main__":
    main()
