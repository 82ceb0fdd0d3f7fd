"""Every option, declared once. Keywords, flags and saved files derive from these groups.

Nothing here imports a numeric library, so that `--help` is quick.
"""

from onesided.options.declare import Options, number, switch, text, whole

__all__ = ["Options", "number", "switch", "text", "whole"]
