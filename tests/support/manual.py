"""The pages of the manual, and the code in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def text(name):
    return next(page for page in PAGES if page.stem == name).read_text()


def blocks(page_text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page_text, re.DOTALL | re.MULTILINE)


def commands(page_text, program):
    """The arguments of each call of a program in a page's shell blocks."""
    lines = "".join(blocks(page_text, "sh")).splitlines()
    calls = (shlex.split(line, comments=True) for line in lines)
    return [words[1:] for words in calls if words[:1] == [program]]
