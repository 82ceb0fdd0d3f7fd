"""Flags, derived from the groups of options."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import typer

from onesided.options import Options

_F = TypeVar("_F", bound=Callable[..., Any])

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SettingsFlag = Annotated[str | None, typer.Option(metavar="FILE", help="A TOML file of options; flags override it.")]


def with_flags(panels: Mapping[str, tuple[type[Options], ...]]) -> Callable[[_F], _F]:
    """Replace a command's `**options` by a flag for each option of the groups, shown under its panel.

    A flag that is left out arrives as None, so that the default stays where it is declared.
    """
    flags = {}
    for panel, groups in panels.items():
        fields = [field for group in groups for field in dataclasses.fields(group)]
        for field in fields:
            declared = field.metadata["option"]
            defaults = [f.default for f in fields if f.name == field.name and f.default not in (None, (), 0)]
            shown = "".join(f" Default: {str(default).removesuffix('.0')}." for default in defaults)
            name = field.name.replace("_", "-")
            flag = typer.Option(
                f"--{name}/--no-{name}" if declared.flag is bool else f"--{name}",
                help=declared.help + (shown if len(defaults) < 2 else " Each policy has its own default."),
                metavar=declared.metavar or None,
                rich_help_panel=panel,
                show_default=False,
            )
            annotation = Annotated[declared.flag | None, flag]  # type: ignore[name-defined]
            flags[field.name] = inspect.Parameter(
                field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )

    def decorate(command: _F) -> _F:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        command.__dict__["__signature__"] = signature.replace(parameters=[*own, *flags.values()])
        command.__annotations__ |= {name: flag.annotation for name, flag in flags.items()}
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options whose flags were given."""
    return {name: value for name, value in options.items() if value is not None}
