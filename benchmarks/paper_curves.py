"""Draws the curves of docs/paper.md. Pass the picture's path, then outputs of `onesided reproduce NAME --json`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

STYLES = {
    "fast-plot": ("#0072b2", "-"),
    "fast-plot-network": ("#56b4e9", (0, (6, 1))),
    "plot": ("#d55e00", "--"),
    "neural-ucb": ("#009e73", "-."),
    "greedy": ("#555555", ":"),
    "epsilon-greedy": ("#cc79a7", (0, (3, 1, 1, 1, 1, 1))),
}


def main():
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "onesided", "font.size": 9})
    results = [json.loads(Path(name).read_text()) for name in sys.argv[2:]]
    figure, axes = plt.subplots(1, len(results), figsize=(3.3 * len(results), 3.6), squeeze=False, layout="constrained")
    lines = {}
    for panel, result in zip(axes.flat, results, strict=True):
        for name, figures in result["policies"].items():
            colour, dashes = STYLES[name]
            rounds = range(10, result["rounds"] + 1, 10)
            (lines[name],) = panel.plot(rounds, figures["curve"], color=colour, linestyle=dashes)
        panel.set(title=result["experiment"], xlabel="Round", ylabel="Score on all rows (lower is better)")
        panel.set_yscale("symlog", linthresh=1)
        panel.yaxis.set_major_formatter("{x:g}")
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=len(lines), frameon=False)
    figure.savefig(sys.argv[1], metadata={"Date": None} if sys.argv[1].endswith("svg") else None)


if __name__ == "__main__":
    main()
