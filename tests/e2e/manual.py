"""The commands, links and anchors of the manual's pages."""

import collections
import functools
import re

from harness import ROOT
from markdown_it import MarkdownIt

PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/*.md"))]

# Any block of code is the shell's unless it is marked as one of these.
OTHER_LANGUAGES = ("text", "sql", "promql")

# Code within a sentence is a command if it starts like one.
INLINE_COMMAND = (
    r"(\w+=\S* )*(sudo|commbpf|make|srun|kubectl|ssh|scripts/[\w-]+|build/\S+) |\w+=\$\("
)

Command = collections.namedtuple("Command", "page heading text is_inline")


@functools.cache
def tokens_of(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def split_commands(block):
    """One for each line, except that a loop and a continued line stay whole."""
    block = re.sub(r" +# .*", "", re.sub(r"\\\n *", "", block))
    return re.findall(r"^for (?s:.*?)^done.*|^.+", block, re.M)


def commands_in(page):
    tokens, heading = tokens_of(page), None
    for place, token in enumerate(tokens):
        if token.type == "heading_open":
            heading = tokens[place + 1].content
        elif token.type in ("fence", "code_block") and token.info not in OTHER_LANGUAGES:
            yield from (Command(page, heading, t, False) for t in split_commands(token.content))
        for child in token.children or ():
            if child.type == "code_inline" and re.match(INLINE_COMMAND, child.content):
                yield Command(page, heading, child.content, True)


def commands_under(page, heading):
    """The commands in the blocks of code under a heading, as a script."""
    lines = [c.text for c in commands_in(page) if c.heading == heading and not c.is_inline]
    assert lines, f"{page} has no commands under {heading}"
    return "\n".join(lines)


def links_in(page):
    children = [child for token in tokens_of(page) for child in token.children or ()]
    return [
        c.attrs.get("href") or c.attrs["src"] for c in children if c.type in ("link_open", "image")
    ]


def anchors_in(page):
    """As GitHub makes them of the headings."""
    tokens = tokens_of(page)
    titles = [tokens[at + 1].content for at, t in enumerate(tokens) if t.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
