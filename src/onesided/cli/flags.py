"""Flags, derived from the groups of options."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, TypeVar

import typer

from onesided.options import Options

_F = TypeVar("_F", bound=Callable[..., Any])

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SettingsFlag = Annotated[str | None, typer.Option(metavar="FILE", help="A TOML file of options; flags override it.")]

_LEADING = {"id", "target", "good", "bad", "open", "drop", "date", "outcome_date", "maturity"}
_LEADING |= {"gain", "loss", "interest", "incumbent", "budget"}
"""The options that every command's `--help` shows, if it has them."""


def _show_all(ctx: typer.Context, wanted: bool | None) -> None:
    if wanted:
        for parameter in ctx.command.params:
            vars(parameter)["hidden"] = False
        print(ctx.get_help())
        raise typer.Exit


_HelpAllFlag = Annotated[
    bool | None, typer.Option("--help-all", callback=_show_all, is_eager=True, help="Show every flag and exit.")
]


def with_flags(panels: Mapping[str, tuple[type[Options], ...]], *, shown: Collection[str] = ()) -> Callable[[_F], _F]:
    """Replace a command's `**options` by a flag for each option of the groups, listed under its panel.

    `--help` has only the leading options and those in `shown`, and `--help-all` has all. A flag that is left out
    arrives as None, so that the default stays where it is declared.
    """
    annotations: dict[str, Any] = {}
    for panel, groups in panels.items():
        fields = [field for group in groups for field in dataclasses.fields(group)]
        for field in fields:
            declared = field.metadata["option"]
            defaults = [f.default for f in fields if f.name == field.name and f.default not in (None, (), 0)]
            default = "".join(f" Default: {str(value).removesuffix('.0')}." for value in defaults)
            name = field.name.replace("_", "-")
            flag = typer.Option(
                f"--{name}/--no-{name}" if declared.flag is bool else f"--{name}",
                help=declared.help + (default if len(defaults) < 2 else " Each policy has its own default."),
                metavar=declared.metavar or None,
                rich_help_panel=panel,
                show_default=False,
                hidden=field.name not in {*_LEADING, *shown},
            )
            annotations[field.name] = Annotated[declared.flag | None, flag]
    annotations["help_all"] = _HelpAllFlag
    flags = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]

    def decorate(command: _F) -> _F:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        command.__dict__["__signature__"] = signature.replace(parameters=[*own, *flags])
        command.__annotations__ |= annotations
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options whose flags were given."""
    return {name: value for name, value in options.items() if value is not None}
