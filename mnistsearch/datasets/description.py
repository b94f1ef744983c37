"""What loading found, in words."""

from collections.abc import Mapping
from typing import Any

from mnistsearch.core.metrics import FEW_IMAGES, accuracy_interval
from mnistsearch.datasets.found import some


def describe(summary: Mapping[str, Any]) -> list[str]:
    """Lines of plain text for a `Dataset.summary()`."""
    height, width, channels = summary["shape"]
    counts, names = summary["counts"], summary["class_names"]
    kind = {1: "grey", 3: "colour"}.get(channels, f"{channels}-channel")
    lines = [
        f"{summary['name']}: {sum(counts.values()):,} {kind} "
        f"images of {height}x{width} in {len(names):,} classes ({some(names, 10)}).",
        f"Splits: {counts['train']:,} train, {counts['validation']:,} validation, "
        f"{counts['test']:,} test.",
        f"Always guessing the commonest class, {summary['commonest_class']!r}, scores "
        f"{summary['commonest_accuracy']:.1%} on validation.",
    ]
    independent = summary.get("effective_counts", {}).get("accuracy", counts)["validation"]
    if independent < FEW_IMAGES:
        low, high = accuracy_interval(0.9, independent)
        lines.append(
            f"The validation split is small: a score of 90% on it means {low:.0%} to {high:.0%} "
            "(95% interval). `mnistsearch crossvalidate` narrows that for a chosen model."
        )
    return [*lines, *summary["notes"]]
