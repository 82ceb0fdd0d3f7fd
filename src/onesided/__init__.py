"""Learn whom to accept, when only those accepted ever report back.

The public names are listed in `__init__.pyi`. They load on first use, so that the command line starts without the
numeric libraries.
"""

from importlib.util import find_spec

import lazy_loader

import onesided.utils.forks  # noqa: F401  It must see every fork, also one before anything else is loaded.

__version__ = "0.1.0"

# These need scikit-learn, without which `from onesided import *` and `help(onesided)` must still work.
_CLASSIFIERS = ("BoostedClassifier", "ScorecardClassifier")

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("datasets", "theory", *_CLASSIFIERS)]


def __dir__() -> list[str]:
    return [name for name in _names if name not in _CLASSIFIERS or find_spec("sklearn")]
