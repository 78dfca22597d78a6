"""The command line: parse, call, print. No other code prints or exits."""

from superad.cli.app import main, run

__all__ = ["main", "run"]
