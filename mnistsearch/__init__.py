"""Find the most accurate image classifiers that fit a parameter budget.

    study = mnistsearch.run_search(budget=1000)
    mnistsearch.front(study)

`__init__.pyi` lists the names. Each is imported when it is first used, so importing the package
costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
