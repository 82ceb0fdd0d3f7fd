"""Policies from their names, classes or instances."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from onesided.models.named import with_model
from onesided.options.declare import from_options, option_names, option_values
from onesided.policies import BUILT_IN
from onesided.policies.base import Policy
from onesided.utils.errors import InputError, listed, unknown

DEFAULT_POLICIES = ("fast-plot", "greedy", "epsilon-greedy")
INCUMBENT, EVERYONE = "incumbent", "accept-all"
"""The names of the two baselines in results, which no policy may take."""


def build_policies(
    wanted: Any, options: Mapping[str, Any], known: Mapping[str, Callable[..., Policy]] = BUILT_IN
) -> dict[str, Policy]:
    """Build a dict of policies from `known` names, classes or instances. Each takes the `options` that it has."""
    options = with_model(options)
    if isinstance(wanted, Mapping) and wanted:
        named: list[tuple[str | None, Any]] = [(str(name), one) for name, one in wanted.items()]
    else:
        many = isinstance(wanted, Sequence | Mapping) and not isinstance(wanted, str)
        named = [(None, one) for one in ((wanted or DEFAULT_POLICIES) if many or wanted is None else [wanted])]
    policies: dict[str, Policy] = {}
    for name, one in named:
        if isinstance(one, str):
            spelled = _known_name(one, known)
            name = name or spelled
            one = known[spelled]()
        policy = _build(one, options)
        name = name or policy.name()
        if name in (*policies, INCUMBENT, EVERYONE):
            raise InputError(f"Two rows would be named {name!r}. In Python, a dict of policies gives each a name.")
        policies[name] = policy
    unused = [name for name in options if not any(name in option_names(p) for p in policies.values())]
    if unused:
        raise InputError(f"The option {listed(unused)} has no effect on {listed(policies)}.")
    return policies


def _known_name(wanted: str, known: Collection[str]) -> str:
    for name in known:
        if wanted.lower() in (name, name.replace("-", "")):
            return name
    raise unknown("policy", wanted, known)


def _build(wanted: Any, options: Mapping[str, Any]) -> Policy:
    if isinstance(wanted, Policy):
        return from_options(type(wanted), option_values(wanted) | dict(options))
    if isinstance(wanted, type) and issubclass(wanted, Policy):
        return from_options(wanted, options)
    raise InputError(f"policy must be a name, a policy or its class, such as PLOT(model=...); not {wanted!r}.")
