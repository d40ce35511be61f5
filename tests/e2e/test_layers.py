"""The shape of the source, as docs/architecture.md gives it."""

import graphlib
import re

from harness import ROOT

USER = ROOT / "user"

# Each folder may include these, and whatever they may.
BELOW = {
    "cli": ["live", "merge", "views"],
    "live": ["capture", "diagnosis"],
    "capture": ["libs"],
    "libs": ["target"],
    "target": ["model"],
    "merge": ["diagnosis"],
    "views": ["diagnosis"],
    "diagnosis": ["formats"],
    "formats": ["analysis"],
    "analysis": ["model"],
    "model": ["util"],
    "util": [],
}

LIBRARIES = "nccl|rccl|mpi|armci|gloo|mscclpp|log|phase"
LIBRARY_HEADER = rf"(libs/\w+|\.\.)/.*|({LIBRARIES})_\w+\.h|\w+\.skel\.h"

# Neither holds a symbol or a layout: they are what --logs and --gpu-time are parsed by.
OPTION_HEADERS = {("cli/capture.c", "libs/logs/names.h"), ("cli/plugin_file.c", "nccl_conf.h")}

# A span is named by its public function, which any consumer may know. These are the inner ones.
INNER_SYMBOL = r"\b(_ZN?\d\w+|PMPI_\w+|PARMCI_\w+|MPI[DR]\w*_\w+|ompi_\w+|opal_\w+|ncclProxy\w+)"


def sources():
    files = {str(path.relative_to(USER)): path.read_text() for path in USER.rglob("*.[ch]")}
    assert {name.split("/")[0] for name in files} == set(BELOW)
    return files


def includes():
    return {
        (name, header)
        for name, text in sources().items()
        for header in re.findall(r'^#include "(.+)"', text, re.M)
    }


def test_includes_point_one_way():
    allowed = {}
    for folder in graphlib.TopologicalSorter(BELOW).static_order():
        allowed[folder] = {folder}.union(*(allowed[lower] for lower in BELOW[folder]))
    assert not {
        (name, header)
        for name, header in includes()
        if re.match(r"\w+/", header) and header.split("/")[0] not in allowed[name.split("/")[0]]
    }


def test_only_libs_includes_a_librarys_headers():
    outside = {
        (name, header)
        for name, header in includes()
        if not name.startswith("libs/") and re.fullmatch(LIBRARY_HEADER, header)
    }
    assert outside == OPTION_HEADERS


def test_only_libs_names_a_librarys_inner_symbols():
    knowing = {name for name, text in sources().items() if re.search(INNER_SYMBOL, text)}
    assert {name.split("/")[0] for name in knowing} == {"libs"}, knowing
