"""Draws the README's picture from `onesided demo`. Pass the picture's path."""

import sys

import matplotlib

from onesided.studies.demo import demo

if __name__ == "__main__":
    figure = demo().result.plot()
    figure.set_size_inches(7, 3.4)
    figure.axes[0].set_ylabel("Profit missed so far")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "onesided"}):
        figure.savefig(sys.argv[1], metadata={"Date": None} if sys.argv[1].endswith("svg") else None)
