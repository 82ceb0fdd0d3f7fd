"""How an option is declared: its default, its range and its help.

The checks are written here, since `onesided --help` imports them and neither library for the job fits:

- pydantic 2.14 adds 45% to the CPU time of `--help` (0.18 s to 0.27 s). Its strict mode refuses numpy's integers, and
  its lax mode takes True for 1.
- msgspec 0.23 adds only 5%, but refuses all of numpy's numbers, such as a value from `np.linspace`.

Their errors also give one bound, as in "Expected `float` <= 1.0". Ours give the whole range and the value.
"""

import dataclasses
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar, dataclass_transform

from onesided.utils.errors import InputError

MAX_MONEY = 1e30
"""Far above any real amount, and so far below the largest float that sums and squares stay finite."""


@dataclasses.dataclass(frozen=True)
class Declaration:
    """What the library and the command line know of one option."""

    help: str
    allowed: str
    """The range, in words that follow "must be"."""
    clean: Callable[[Any], Any]
    """Gives the value in its stored form; raises `ValueError` if it is out of range."""
    flag: Any
    """The type that the command line reads."""
    metavar: str


class _MissingMethodError(InputError, AttributeError):
    """A method of scikit-learn's estimators was asked for. Being an `AttributeError`, it makes `hasattr` say no."""


@dataclass_transform(kw_only_default=True, frozen_default=True, eq_default=False)
@dataclasses.dataclass(frozen=True, eq=False)
class Options:
    """A frozen group of keyword-only options, checked when built. Subclasses are dataclasses."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False)(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            declaration = field.metadata.get("option")
            value = getattr(self, field.name, None)
            if declaration is None or (value is None and field.default is None):
                continue
            try:
                object.__setattr__(self, field.name, declaration.clean(value))
            except ValueError:
                raise InputError(f"{field.name} must be {declaration.allowed}, not {value!r}.") from None

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted policy or model with the same options, for scikit-learn's `clone`."""
        return type(self)(**option_values(self))

    def __sklearn_tags__(self, *args: Any, **keywords: Any) -> NoReturn:
        """Refuse scikit-learn's other tools, which ask for these tags before they use an estimator."""
        raise InputError(_not_an_estimator(self))

    if not TYPE_CHECKING:  # A type checker would otherwise allow any attribute.

        def __getattr__(self, name):
            """Point to the classifiers also where scikit-learn looks for something else before the tags."""
            if name in ("predict", "score", "set_params"):
                raise _MissingMethodError(f"There is no method {name!r}. {_not_an_estimator(self)}")
            # This private name is the last that a pipeline of scikit-learn 1.9 reads before it writes to the frozen
            # step. Without the check, its user sees only "cannot assign to field '_parent_callback_ctx'".
            if name == "_skl_callbacks":
                raise InputError(_not_an_estimator(self))
            return self.__getattribute__(name)


def _not_an_estimator(group: Options) -> str:
    return (
        f"{type(group).__name__} is not a scikit-learn estimator. In a pipeline, a cross-validation or a search, "
        "use onesided.BoostedClassifier or onesided.ScorecardClassifier. To compare policies, use backtest."
    )


_G = TypeVar("_G", bound=Options)


def option_names(group: Options | type[Options]) -> list[str]:
    """The names of a group's options, without its private fields."""
    return [field.name for field in dataclasses.fields(group) if field.init and not field.name.startswith("_")]


def option_values(group: Options) -> dict[str, Any]:
    return {name: getattr(group, name) for name in option_names(group)}


def from_options(group: type[_G], options: Mapping[str, Any]) -> _G:
    """Build a group from those of `options` that belong to it."""
    return group(**{name: options[name] for name in option_names(group) if name in options})


def declared(default: Any, declaration: Declaration) -> Any:
    return dataclasses.field(default=default, metadata={"option": declaration})


def real_in(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise ValueError
    return float(value)


def number(default: float | None, help: str, *, least: float = 0, most: float = math.inf, ends: str = "[)") -> Any:
    """Declare a real option from `least` to `most`. `ends`, such as "[)", says which bounds are included."""

    def clean(value: Any) -> float:
        real = real_in(value)
        if not (least < real < most or (real, ends[0]) == (least, "[") or (real, ends[1]) == (most, "]")):
            raise ValueError
        return real

    allowed = f"a number in {ends[0]}{least:g}, {most:g}{ends[1]}"
    return declared(default, Declaration(help, allowed, clean, float, "NUMBER"))


def whole(default: int | None, help: str, *, least: int = 0) -> Any:
    """An integer option."""

    def clean(value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
            raise ValueError
        return int(value)

    return declared(default, Declaration(help, f"a whole number of at least {least}", clean, int, "N"))


def switch(default: bool | None, help: str) -> Any:
    """An option that is on or off."""

    def clean(value: Any) -> bool:
        if value not in (True, False):
            raise ValueError
        return bool(value)

    return declared(default, Declaration(help, "True or False", clean, bool, ""))


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError
    return value


def text(help: str, metavar: str) -> Any:
    """An option that holds one piece of text, and is unset by default."""
    return declared(None, Declaration(help, "text that is not empty", _text, str, metavar))


def path(help: str, metavar: str) -> Any:
    """An option that holds the path of a file or a folder."""

    def clean(value: Any) -> str:
        return _text(os.fspath(value) if isinstance(value, os.PathLike) else value)

    return declared(None, Declaration(help, "a path", clean, str, metavar))


def anything(help: str, metavar: str) -> Any:
    """An unchecked option: text on the command line, and any object in Python. The code that uses it checks it."""
    return declared(None, Declaration(help, "", lambda value: value, str, metavar))


def label(help: str, metavar: str) -> Any:
    """An option that holds text, which may be blank. A whole number is converted to its digits."""

    def clean(value: Any) -> str:
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise ValueError
        return str(value)

    return declared(None, Declaration(help, "text", clean, str, metavar))


def choice(default: str | None, help: str, *values: str) -> Any:
    """An option that is one of a few words."""

    def clean(value: Any) -> str:
        return values[values.index(value)]

    allowed = f"{', '.join(map(repr, values[:-1]))} or {values[-1]!r}"
    return declared(default, Declaration(help, allowed, clean, str, "|".join(values)))


def several(help: str, metavar: str, *, each: Callable[[Any], Any] = _text) -> Any:
    """An option that takes one value or many, and is a flag that may repeat."""

    def clean(value: Any) -> tuple[Any, ...]:
        many = isinstance(value, Iterable) and not isinstance(value, str)
        return tuple(each(item) for item in (value if many else [value]))

    return declared((), Declaration(help, f"a {metavar.lower()} or a list of them", clean, list[str], metavar))


def money(default: float | None, help: str, *, zero: bool = False) -> Any:
    """An amount: a positive number (or also `zero`), a column's name, or arithmetic on columns."""

    def clean(value: Any) -> float | str:
        if isinstance(value, str):
            try:
                value = float(value)
            except ValueError:
                return _text(value)
        if not (0 < real_in(value) < MAX_MONEY or (zero and value == 0)):
            raise ValueError
        return float(value)

    least = "of 0 or more" if zero else "above 0"
    allowed = f"a number {least} and below {MAX_MONEY:g}, a column's name or arithmetic on columns"
    return declared(default, Declaration(help, allowed, clean, str, "AMOUNT"))


_NAMED = re.compile(r"""([^:'"`]+):(.+)""")


def named(help: str) -> Any:
    """An option of named rules: a dict, or texts such as "under age: age < 18". A bare rule is its own name."""

    def clean(value: Any) -> dict[str, str]:
        if isinstance(value, Mapping):
            pairs = list(value.items())
        else:
            texts = map(_text, value if isinstance(value, list | tuple) else [value])
            pairs = [found.groups() if (found := _NAMED.fullmatch(rule)) else (rule, rule) for rule in texts]
        rules = {_text(name).strip(): _text(rule).strip() for name, rule in pairs}
        if len(rules) < len(pairs):
            raise ValueError
        return rules

    allowed = "a dict of rules by distinct names, such as {'under age': 'age < 18'}"
    return declared((), Declaration(help, allowed, clean, list[str], "'NAME: RULE'"))


def by_column(help: str, metavar: str, each: Callable[[Any], Any]) -> Any:
    """An option with a value for each of some columns: a dict, or texts such as "income=up". `each` checks a value."""

    def clean(value: Any) -> dict[str, Any]:
        if isinstance(value, Mapping):
            pairs = list(value.items())
        else:
            texts = map(_text, value if isinstance(value, list | tuple) else [value])
            pairs = [(name, setting) for name, setting in (text.split("=", 1) for text in texts)]
        cleaned = {_text(name).strip(): each(setting) for name, setting in pairs}
        if len(cleaned) < len(pairs):
            raise ValueError
        return cleaned

    return declared((), Declaration(help, f"a dict with each column once, as in {metavar}", clean, list[str], metavar))


def band(help: str) -> Any:
    """An option that holds a range of probabilities: a pair, or a text such as "0.7,0.8"."""

    def clean(value: Any) -> tuple[float, float]:
        ends = map(float, value.split(",")) if isinstance(value, str) else value if isinstance(value, Iterable) else ()
        low, high = map(real_in, ends)
        if not 0 <= low < high <= 1:
            raise ValueError
        return low, high

    return declared(None, Declaration(help, "two rising numbers from 0 to 1, such as 0.7,0.8", clean, str, "LOW,HIGH"))
