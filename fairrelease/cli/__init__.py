"""The command line."""

from fairrelease.cli.app import main

__all__ = ["main"]
