"""Learn whom to accept, when only those accepted ever report back.

The public names are listed in `__init__.pyi`. They load on first use, so that the command line starts without the
numeric libraries.
"""

import lazy_loader

import onesided.utils.forks  # noqa: F401  It must see every fork, also one before anything else is loaded.

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name not in ("datasets", "theory")]
