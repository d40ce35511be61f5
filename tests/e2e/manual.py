"""The commands that a page of the manual gives."""

from harness import ROOT
from markdown_it import MarkdownIt


def commands_under(page, heading):
    """The text of the first block of code under a heading."""
    tokens = MarkdownIt().parse((ROOT / page).read_text())
    [start] = [
        place
        for place, token in enumerate(tokens)
        if token.type == "heading_open" and tokens[place + 1].content == heading
    ]
    kinds = ("fence", "code_block", "heading_open")
    block = next(token for token in tokens[start + 1 :] if token.type in kinds)
    assert block.content, f"{page} has no commands under {heading}"
    return block.content
