"""The help of the program and of its commands: plain text, in named groups."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup

_SECTIONS = {
    "Start here": ("demo", "inspect", "backtest", "plan"),
    "Run a desk": ("init", "decide", "observe", "status", "report"),
    "Single cases": ("explain", "referrals", "record", "withdraw", "notices"),
    "More for a desk": ("serve", "configure", "evaluate", "export"),
    "Approve a model": ("train", "compare", "promote", "model", "export-model", "versions", "changes"),
    "Look after the records": ("batches", "reverse", "backup", "verify", "erase"),
    "Research": ("reproduce",),
}


class Program(TyperGroup):
    """The program, whose help lists the commands in the order in which a lender needs them."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in _SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _first_sentence(self.commands[name].help)) for name in names])
        _write_flags(self, ctx, formatter)


class Command(TyperCommand):
    """A command, whose help lists each flag under its panel, and says how many are hidden."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_flags(self, ctx, formatter)
        hidden = sum(getattr(parameter, "hidden", False) for parameter in self.params)
        if hidden:
            formatter.write_paragraph()
            formatter.write_text(f"{ctx.command_path} --help-all also shows {hidden} flags that are needed less often.")


def _write_flags(command: Any, ctx: Any, formatter: Any) -> None:
    panels = defaultdict(list)
    for parameter in command.get_params(ctx):
        record = parameter.get_help_record(ctx)
        if record:
            plain = "Arguments" if parameter.param_type_name == "argument" else "Options"
            panels[getattr(parameter, "rich_help_panel", None) or plain].append(record)
    for heading, records in panels.items():
        with formatter.section(heading):
            formatter.write_dl(records, col_max=24)


def _first_sentence(text: str | None) -> str:
    return (text or "").split(". ")[0].removesuffix(".") + "."
