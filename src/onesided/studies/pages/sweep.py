"""A sweep's page."""

from typing import TYPE_CHECKING, Any

from onesided.report import charts
from onesided.report.page import Section, html
from onesided.studies import wording
from onesided.studies.pages.answer import answer
from onesided.studies.sweeps import in_words, shown

if TYPE_CHECKING:
    from onesided.studies.sweeps import Sweep


def figure(sweep: "Sweep") -> Any:
    """A line runs through the values of the first option, for each combination of the others."""
    first = next(iter(sweep.results[0].books))
    curves: dict[str, list[tuple[float, float, str]]] = {}
    for change, result in zip(sweep.options, sweep.results, strict=True):
        (_, value), *others = change.items()
        point = result.policies[first]["worst_loss"] or 0, result.policies[first]["profit"] or 0, shown(value)
        curves.setdefault(in_words(dict(others)) or first, []).append(point)
    return charts.trade_off(curves, "Worst loss from exploring, in your money", "Profit, in your money")


def page(sweep: "Sweep") -> str:
    first, evidence = next(iter(sweep.results[0].books)), sweep.results[0]._evidence
    assert evidence is not None
    earned, *rest = answer(sweep.results[sweep._best])
    opening = f"{sweep._verdict()} {earned}"
    caption = f"{first}: mean profit, and the worst loss in any run. Points show the {next(iter(sweep.options[0]))}."
    picked = "The best of many combinations looks a little better than it is, since luck helped to pick it."
    varied = " ".join(
        f"--vary={n}={','.join(dict.fromkeys(str(o[n]) for o in sweep.options))}" for n in sweep.options[0]
    )
    sections = [
        Section(
            "Profit against the worst loss from exploring", [(charts.inline(figure(sweep), caption),), sweep._table()]
        ),
        Section("The first combination", [sweep.results[0].setting]),
        Section("Warnings", [sweep._notices] if sweep._notices else []),
        Section("What this cannot tell", [[picked, *wording.limits(sweep.results[0])]]),
        Section("To reproduce this page", [[*evidence.provenance, f"Added to that command: {varied}"]]),
    ]
    return html(evidence.title, [opening, *rest], sections)
