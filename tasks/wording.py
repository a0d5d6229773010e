"""How a run words things in Prefect, where it is started from a form and not a command line."""

import re

WARNING = "Warning: "  # an automation looks for this at the start of a state's message
_FLAG = re.compile(r"(?<![\w/-])--(allow-changes|force|dry-run)(?![\w-])")


def for_the_form(text: str) -> str:
    """Put the form's parameters in place of the command line's flags."""
    return _FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", text)


def state_message(message: str, standing_warning: str) -> str:
    """Make the message of a run's last state, with any warning as its first line."""
    first = standing_warning and f"{WARNING}{standing_warning}.\n"
    return first + for_the_form(message)
