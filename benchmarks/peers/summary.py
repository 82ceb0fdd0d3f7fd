"""The studies, as Markdown tables."""

import polars as pl
from policies import OURS
from tables import SMALL

CELL = ["table", "situation", "late"]


def markdown(title, frame, digits=1):
    def show(cell):
        return "" if cell is None else f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell)

    rows = [frame.columns, ["---"] * frame.width, *frame.iter_rows()]
    return "\n".join([title, "", *(f"| {' | '.join(map(show, row))} |" for row in rows)])


def means(runs, by, value="lost"):
    return runs.pivot("policy", index=by, values=value, aggregate_function="mean")


def gaps(runs):
    """How much more each policy loses than FastPLOT. The standard error is over seeds, each averaged over all cells."""
    ours = runs.filter(policy="FastPLOT").select(*CELL, "seed", ours="lost")
    paired = runs.filter(pl.col("policy") != "FastPLOT").join(ours, on=[*CELL, "seed"], maintain_order="left")
    by_seed = paired.group_by("policy", "seed", maintain_order=True).agg(gap=(pl.col("lost") - pl.col("ours")).mean())
    gap = pl.col("gap")
    return by_seed.group_by("policy", maintain_order=True).agg(gap.mean(), error=gap.std() / pl.len().sqrt())


def defeats(runs):
    """The cells in which the best peer, picked with hindsight, loses less than FastPLOT; the worst first."""
    cells = runs.group_by(*CELL, "policy", maintain_order=True).agg(pl.col("lost").mean())
    best = cells.filter(~pl.col("policy").is_in(list(OURS))).sort("lost").unique(CELL, keep="first")
    both = best.join(cells.filter(policy="FastPLOT").select(*CELL, FastPLOT="lost"), on=CELL)
    return both.filter(pl.col("lost") < pl.col("FastPLOT")).sort(pl.col("lost") - pl.col("FastPLOT"))


def summarise(studies):
    runs = pl.DataFrame(
        [{"policy": study["policy"], "table": study["table"], **run} for study in studies for run in study["runs"]]
    )
    parts = []
    # The small table's losses are several times as large and as noisy, and would swamp a mean over all tables.
    for group in (runs.filter(pl.col("table") != SMALL), runs.filter(table=SMALL)):
        if len(group):
            names = ", ".join(group["table"].unique(maintain_order=True))
            parts += [
                markdown(f"Percent lost on {names}", means(group, ["situation", "late"])),
                markdown("The same, over all situations", means(group, "late")),
                markdown("Points lost beyond FastPLOT, and their standard error", gaps(group)),
                markdown("CPU seconds for a run", means(group, "late", "seconds"), digits=2),
            ]
    lost = defeats(runs)
    chosen = [
        (study["policy"], study["table"], ", ".join(f"{name}={value}" for name, value in study["setting"].items()))
        for study in studies
        if study["setting"]
    ]
    parts += [
        markdown("Percent lost by table", means(runs, "table")),
        markdown(f"A peer beats FastPLOT in {len(lost)} of {runs.n_unique(CELL)} cells", lost),
        markdown("Settings chosen", pl.DataFrame(chosen, ["policy", "table", "setting"], orient="row")),
    ]
    return "\n\n".join(parts)
