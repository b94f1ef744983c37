"""Each kind of layer in its two forms, a module for each kind.

The delivered form is stock Keras layers. The training form is a function of the weights, on
tensors with the batch last. A module registers both with `forms`; every module here is imported.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
