"""Learn whom to accept, when only those accepted ever report back.

The public names are listed in `__init__.pyi`. They load on first use, so that the command line starts without the
numeric libraries.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name not in ("datasets", "theory")]
