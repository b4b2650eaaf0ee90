"""Many stored agents, made far more quickly than by starting each."""

import re

from trio_swarm.system import checksums

_CHECKSUM = re.compile(rb',"crc":"\w{8}"\}$')


def copy_agent(folder, name, names):
    """Copy the folder of the agent `name` for each of `names`, which must be as long as it is."""
    paths = (path for path in folder.iterdir() if path.is_file())
    files = {path.name: path.read_bytes() for path in paths}
    for new in names:
        (copy := folder.with_name(folder.name.replace(name, new))).mkdir()
        for file, data in files.items():
            lines = data.replace(name.encode(), new.encode()).split(b"\n")
            (copy / file).write_bytes(b"\n".join(map(_with_new_checksum, lines)))


def _with_new_checksum(line):
    bare, had_one = _CHECKSUM.subn(b"}", line)
    return checksums.add(bare) if had_one else line
