"""What a policy decides by, but a PMML scorecard does not hold."""

from collections.abc import Iterator

from onesided.export.description import Description


def left_out(description: Description) -> Iterator[str]:
    """Yield a phrase for each rule or option that the lender's engine must apply by itself."""
    hard_rules = {
        "must_reject": description.must_reject,
        "must_refer": description.must_refer,
        "must_accept": description.must_accept,
    }
    for option, rules in hard_rules.items():
        for rule in rules:
            yield f"{option} {rule.name!r} ({rule.text})"
    for rule in description.incumbent:
        yield f"a condition of today's rule ({rule.text})"
    if description.keep_incumbent:
        yield "keep_incumbent"
    if description.refer_band:
        low, high = description.refer_band
        yield f"refer_band (p_good from {low:g} to {high:g})"
    if description.break_even is None:
        yield "the break-even, which depends on each case's gain and loss"
