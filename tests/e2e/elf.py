"""Just enough of ELF to make altered copies of a real library."""

import collections
import struct
import subprocess

Section = collections.namedtuple("Section", "header offset size")
SECTION_HEADER_BYTES = 64


def objcopy(*arguments):
    subprocess.run(["objcopy", *map(str, arguments)], check=True)


def read(path, offset, size):
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)


def write(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def sections(path):
    start, count, names = struct.unpack("<40xQ12xHH", read(path, 0, 64))
    headers = range(start, start + count * SECTION_HEADER_BYTES, SECTION_HEADER_BYTES)
    rows = [(at, *struct.unpack("<I20xQQ", read(path, at, 40))) for at in headers]
    strings = read(path, *rows[names][2:])
    return {
        strings[name:].split(b"\0")[0].decode(): Section(at, offset, size)
        for at, name, offset, size in rows
    }


def replace(path, section, old, new):
    """Every occurrence in the section, by as many bytes."""
    _, offset, size = sections(path)[section]
    data = read(path, offset, size)
    assert old in data and len(old) == len(new)
    write(path, offset, data.replace(old, new))


def dynamic_symbol(path, name):
    listing = subprocess.run(["nm", "-DS", path], check=True, capture_output=True, text=True)
    [line] = (line for line in listing.stdout.splitlines() if line.endswith(f" {name}"))
    return [int(number, 16) for number in line.split()[:2]]


def claim_version(path, real, claimed):
    """NCCL's code is at the same offset in its file as in its memory."""
    offset, size = dynamic_symbol(path, "ncclGetVersion")
    code, old = read(path, offset, size), struct.pack("<I", real)
    assert code.count(old) == 1
    write(path, offset, code.replace(old, struct.pack("<I", claimed)))


def hide_exports(path, prefixes):
    """Takes the names of these defined symbols out of .dynsym, as a version script would."""
    table = sections(path)
    symbols, names = (read(path, *table[name][1:]) for name in (".dynsym", ".dynstr"))
    for index, (name, section) in enumerate(struct.iter_unpack("<I2xH16x", symbols)):
        if section and names.startswith(prefixes, name):
            # No name, and bound locally so that the library's own calls still resolve.
            info = bytes([symbols[24 * index + 4] & 0xF, 2])
            write(path, table[".dynsym"].offset + 24 * index, bytes(4) + info)
