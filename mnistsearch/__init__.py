"""Find the most accurate image classifiers that fit a parameter budget.

    study = mnistsearch.run_search(budget=1000)
    mnistsearch.front(study)

Each name is imported when it is first used, so importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mnistsearch.datasets import Dataset, prepare_image
    from mnistsearch.datasets import load as load_dataset
    from mnistsearch.errors import InputError, MnistsearchError
    from mnistsearch.export.prediction import predict
    from mnistsearch.exporting import export_model
    from mnistsearch.refining import refine
    from mnistsearch.repeats import experiments
    from mnistsearch.search.running import resume_search, run_search, work
    from mnistsearch.single import train
    from mnistsearch.store import Store, Study
    from mnistsearch.studies import create_study, front, get_study, list_studies
    from mnistsearch.views.dashboard import dashboard
    from mnistsearch.views.report import report

_MODULES = {
    "datasets": ["Dataset", "load_dataset", "prepare_image"],
    "errors": ["InputError", "MnistsearchError"],
    "export.prediction": ["predict"],
    "exporting": ["export_model"],
    "refining": ["refine"],
    "repeats": ["experiments"],
    "search.running": ["resume_search", "run_search", "work"],
    "single": ["train"],
    "store": ["Store", "Study"],
    "studies": ["create_study", "front", "get_study", "list_studies"],
    "views.dashboard": ["dashboard"],
    "views.report": ["report"],
}
_RENAMED = {"load_dataset": "load"}

__all__ = [
    "Dataset",
    "InputError",
    "MnistsearchError",
    "Store",
    "Study",
    "create_study",
    "dashboard",
    "experiments",
    "export_model",
    "front",
    "get_study",
    "list_studies",
    "load_dataset",
    "predict",
    "prepare_image",
    "refine",
    "report",
    "resume_search",
    "run_search",
    "train",
    "work",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(
                importlib.import_module(f"{__name__}.{module}"), _RENAMED.get(name, name)
            )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
