"""Questions about paths that need no look at the disk."""


def is_within(path: str, folder: str) -> bool:
    """Whether the path is that folder, or lies in it."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
