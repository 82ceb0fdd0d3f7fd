"""The command line: parse, call, print. Commands import what they need only when they run."""

from onesided.cli.commands import main as main
