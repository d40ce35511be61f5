"""Prints C types with every member and enumerator that commbpf asks of NCCL's DWARF."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HEADERS = [*ROOT.glob("include/nccl_*.h"), *ROOT.glob("user/libs/nccl/*.h")]
SOURCE = "".join(header.read_text() for header in HEADERS)


def rows(macro):
    """The arguments of each X() in the macro."""
    body = re.search(rf"#define {macro}\(X\)(.*\\\n)*.*", SOURCE)[0]
    return [re.findall(r'(?:^|,) *"?([^,"]*)', row) for row in re.findall(r"\tX\((.*)\)", body)]


def members(tree):
    """`tree` maps each name to a size in bytes, or to another tree."""
    return " ".join(
        f"struct {{ {members(inner)} }} {name};"
        if isinstance(inner, dict)
        else f"char {name}[{inner}];"
        for name, inner in tree.items()
    )


structs = {}
for _, struct, path, size, *_ in rows("NCCL_FIELDS") + rows("NCCL_STATE_FIELDS"):
    *outer, name = [struct, *(path or "unread").replace("[]", "").split(".")]
    tree = structs
    for part in outer:
        tree = tree.setdefault(part, {})
    tree[name] = size if size != "0" else "8"

print('#include "nccl_layout.h"')
for struct, tree in structs.items():
    print(f"struct {struct} {{ {members(tree)} }} *a_{struct};")
names = [row[1] for row in rows("NCCL_CONSTANTS")]
print("enum {", *(f"{name} = {number % 64}," for number, name in enumerate(names)), "} a_constant;")
