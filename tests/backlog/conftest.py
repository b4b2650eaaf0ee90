import pytest

from tests.goals.conftest import ended, worker

__all__ = ["ended", "worker"]


@pytest.fixture
def apply(machine, repo):
    """Save a backlog as night.toml, and apply it in the repository."""

    def run(text, *flags, **options):
        file = machine.root / "night.toml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return machine.swarm("apply", *flags, file, **{"cwd": repo.top} | options)

    return run
