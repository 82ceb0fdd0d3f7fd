"""Policies from their names, classes or instances."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from onesided.models.named import with_model
from onesided.options.declare import from_options, option_names, option_values
from onesided.policies import BUILT_IN
from onesided.policies.base import Policy
from onesided.utils.errors import InputError, listed, unknown

DEFAULT_POLICIES = ("fast-plot", "greedy", "epsilon-greedy")
# The names of the two baselines in results, which no policy may take.
INCUMBENT = "incumbent"
EVERYONE = "accept-all"


def build_policies(
    wanted: Any, options: Mapping[str, Any], known: Mapping[str, Callable[..., Policy]] = BUILT_IN
) -> dict[str, Policy]:
    """Build a dict of policies from `known` names, classes or instances. Each takes the `options` that it has."""
    options = with_model(options)
    policies: dict[str, Policy] = {}
    for name, spec in _named_specs(wanted):
        if isinstance(spec, str):
            known_name = _known_name(spec, known)
            name = name or known_name
            spec = known[known_name]()
        policy = _build(spec, options)
        name = name or policy.name()
        if name in (*policies, INCUMBENT, EVERYONE):
            raise InputError(f"Two rows would be named {name!r}. In Python, a dict of policies gives each a name.")
        policies[name] = policy
    unused = [name for name in options if not any(name in option_names(policy) for policy in policies.values())]
    if unused:
        raise InputError(f"The option {listed(unused)} has no effect on {listed(policies)}.")
    return policies


def _named_specs(wanted: Any) -> list[tuple[str | None, Any]]:
    """Turn one policy, a list or a dict into pairs of a name, if given, and a policy. Nothing means the defaults."""
    is_collection = isinstance(wanted, Sequence | Mapping) and not isinstance(wanted, str)
    if wanted is None or (is_collection and not wanted):
        return [(None, spec) for spec in DEFAULT_POLICIES]
    if isinstance(wanted, Mapping):
        return [(str(name), spec) for name, spec in wanted.items()]
    if is_collection:
        return [(None, spec) for spec in wanted]
    return [(None, wanted)]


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
