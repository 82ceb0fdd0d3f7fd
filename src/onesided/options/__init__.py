"""Every option, declared once. Keywords, flags and saved files derive from these groups.

Nothing here imports a numeric library, so that `--help` is quick.
"""

from onesided.options.declare import (
    Options as Options,
    number as number,
    switch as switch,
    text as text,
    whole as whole,
)
