"""Harm to an agent's stored files."""


def make_unreadable(folder):
    """Beyond repair: either file alone could be made up for."""
    (folder / "meta.json").write_text("{")
    (folder / "events.jsonl").write_text("{")


def alter(path, old, new):
    """Change the first occurrence in place, as a failing disk would."""
    data = path.read_bytes()
    assert old in data and len(old) == len(new)
    with path.open("r+b") as file:
        file.seek(data.index(old))
        file.write(new)
