"""From the flags of `configure` and a file of settings to the options that change."""

from collections.abc import Mapping, Sequence
from typing import Any

from onesided.data.cases import PRIOR
from onesided.data.excluded_columns import excluded_columns
from onesided.data.units import with_units
from onesided.desk.session import Session
from onesided.engine.reconfiguring import CHANGEABLE
from onesided.io.parsing.labels import find, fold
from onesided.models.named import MODELS
from onesided.options.declare import from_options, option_values
from onesided.options.groups import BY_NAME, PolicyOptions
from onesided.utils.errors import InputError, listed, notify


def changes_for(
    session: Session,
    from_file: Mapping[str, Any],
    flags: Mapping[str, Any],
    unset: Sequence[str],
    added: Sequence[str],
    removed_rules: Sequence[str],
) -> dict[str, Any]:
    """Return the arguments for `Desk.configure`. `drop` adds to the columns that are dropped already."""
    replica = session.current()
    defaults = option_values(PolicyOptions())
    policy = replica.policy
    store = replica.view.store
    if not (from_file or flags or unset or added or removed_rules):
        raise InputError("Name an option to change, such as --budget 5000.")
    fixed = option_values(policy) | session.head().settings["table_options"] | {"policy": policy.name()}
    ignored = [
        n for n, value in from_file.items() if n in fixed and n not in CHANGEABLE and _differs(n, value, fixed[n])
    ]
    if ignored:
        notify(
            "fixed-settings",
            f"The setting {listed(ignored)} differs from the desk's, but configure cannot change it.",
            options=ignored,
        )
    changes = {name: value for name, value in from_file.items() if name in CHANGEABLE}
    unset = [flag.replace("-", "_") for flag in unset]
    changes |= {name: defaults.get(name) for name in unset} | dict(flags)
    changes |= with_units(changes, store.formats.styles)
    wanted = from_options(PolicyOptions, changes)
    known = set(map(fold, store.schema.names if store.schema else ()))
    if wanted.drop:  # A file names columns that the desk never kept, too.
        dropped = [name for name in wanted.drop if "drop" in flags or fold(name) in known]
        changes["drop"] = tuple(dict.fromkeys((*policy.drop, *dropped)))
    if added:
        if store.schema is None:
            raise InputError("The desk has seen no cases yet, so it will take its columns from the first ones.")
        roles = set(map(fold, excluded_columns(session.head().settings["table_options"])))
        leaks = [name for name in added if fold(name) in roles]
        if leaks:
            raise InputError(
                f"{listed(leaks)} holds the outcome, the id or a date of each case, so the model must not see it."
            )
        present = [name for name in replica.view.columns.features(store.schema).names if name != PRIOR]
        changes["features"] = tuple(dict.fromkeys((*(wanted.features or present), *added)))
        for option in ("drop", "ignore"):
            names = changes.get(option, getattr(policy, option))
            kept = [name for name in names if fold(name) not in map(fold, added)]
            if len(kept) < len(names):
                changes[option] = kept
    for name in {*BY_NAME, "protected"} & changes.keys():
        changes[name] = getattr(wanted, name)
        if name in unset and name in flags:
            raise InputError(f"Unset {name} in one call, and give its new value in the next.")
        if name in unset:
            changes[name] = None
        elif not changes[name]:
            del changes[name]
    kinds = {rule: kind for kind in ("must_reject", "must_accept", "must_refer") for rule in getattr(policy, kind)}
    for rule in (find(rule, kinds, "rule") for rule in removed_rules):
        changes[kinds[rule]] = {**(changes.get(kinds[rule]) or {}), rule: None}
    if not changes:
        raise InputError("The settings hold no option that configure can change.")
    return changes


def _differs(name: str, given: Any, held: Any) -> bool:
    """Compare a setting as it was written with one as it is stored. Either may be one value or a list."""
    if name == "model":
        return type(held) is not MODELS.get(given)
    written, stored = ([str(each) for each in (v if isinstance(v, list | tuple) else [v])] for v in (given, held))
    if name == "policy":
        return fold(written[0]).replace("-", "") != stored[0].replace("-", "")
    return given != held and not {*map(fold, written)} <= {*map(fold, stored)}
