"""What the daemon and the pool must do alike with git. It runs none, and needs no event loop."""

STAND_IN_NAME, STAND_IN_EMAIL = "trio-swarm", "trio-swarm@localhost"
"""Who makes a commit that is not the person's, or for which git knows no name."""


def stand_in_variables(role: str) -> dict[str, str]:
    """Return the variables that make the stand-in a commit's `AUTHOR` or `COMMITTER`."""
    return {f"GIT_{role}_NAME": STAND_IN_NAME, f"GIT_{role}_EMAIL": STAND_IN_EMAIL}


def lfs_test(commit: str) -> tuple[str, ...]:
    """Return the arguments of a git that succeeds if the commit uses Git LFS."""
    return "grep", "-q", "filter=lfs", commit, "--", ".gitattributes", "*/.gitattributes"


def homes(checkout: str, git_dir: str) -> tuple[str, str]:
    """Return the folders by which the settings may name a repository, the preferred one first."""
    return checkout, git_dir.removesuffix("/.git").removesuffix("/.bare")
