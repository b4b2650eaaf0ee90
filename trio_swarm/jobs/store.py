"""`jobs/<id>.json`: a file for each job, with its history. It is replaced whole at each change.

A job that starts agents keeps their environment in `jobs/<id>.env/`, as an agent keeps its own.
"""

import os

import msgspec

from trio_swarm.agents import EnvironmentFile
from trio_swarm.agents.core.stored import FORMAT
from trio_swarm.jobs.schedule import Schedule
from trio_swarm.jobs.slots import JobRecord
from trio_swarm.protocol import codec
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import checksums, files

_SUFFIX = ".json"

Stamp = tuple[int, int]


class _Format(msgspec.Struct):
    format: int


class JobStore:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._environments: dict[str, EnvironmentFile] = {}

    def environment(self, id_: str) -> EnvironmentFile:
        return self._environments.setdefault(id_, EnvironmentFile(f"{self.folder}/{id_}.env"))

    def keep_environment(self, id_: str, env: dict[str, str], secrets: dict[str, str]) -> None:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        os.mkdir(f"{self.folder}/{id_}.env", 0o700)
        files.sync(os.path.dirname(self.folder))
        self.environment(id_).save(env, secrets)

    def forget_environment(self, id_: str) -> None:
        self.environment(id_).delete()
        del self._environments[id_]
        files.remove_tree(f"{self.folder}/{id_}.env")

    def stamps(self) -> dict[str, Stamp | None]:
        """Each job's stamp by its id. A stamp is a value that changes when the file does."""
        try:
            names = os.listdir(self.folder)
        except FileNotFoundError:
            return {}
        ids = (name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX))
        return {id_: self.stamp(id_) for id_ in ids}

    def stamp(self, id_: str) -> Stamp | None:
        try:
            found = os.stat(self.path(id_))
        except OSError:
            return None
        return found.st_ctime_ns, found.st_size

    def path(self, id_: str) -> str:
        return f"{self.folder}/{id_}{_SUFFIX}"

    def read(self, id_: str) -> JobRecord:
        path = self.path(id_)
        try:
            data = files.read(path).rstrip()
            # Format 1 has no checksum, and neither has a file that a person has repaired.
            if checksums.has_one(data) and not checksums.verified(data):
                raise ValueError('its checksum, "crc", does not match')
            if (found := msgspec.json.decode(data, type=_Format).format) > FORMAT:
                newer = f"{path} has format {found}, and this version reads up to {FORMAT}."
                raise SwarmError(Code.NEWER_FORMAT, f"{newer} Upgrade trio-swarm.")
            record = msgspec.json.decode(data, type=JobRecord)
            _check(record, id_)
        except (OSError, ValueError, RecursionError) as error:
            cause = str(error.strerror if isinstance(error, OSError) else error).rstrip(".")
            cure = (
                f"It does not fire. Repair it and take out its checksum, or `swarm job rm {id_}`."
            )
            raise SwarmError(Code.DAMAGED_RECORD, f"{path} is damaged: {cause}. {cure}") from None
        return msgspec.structs.replace(record, format=FORMAT)  # The formats have the same fields.

    def write(self, record: JobRecord) -> Stamp | None:
        if not os.path.isdir(self.folder):
            os.makedirs(self.folder, 0o700, exist_ok=True)
            files.sync(os.path.dirname(self.folder))
        encoded = codec.encode(msgspec.structs.replace(record, format=FORMAT))
        files.replace(self.path(record.id), checksums.add(encoded) + b"\n")
        return self.stamp(record.id)

    def delete(self, id_: str) -> None:
        self.forget_environment(id_)
        files.remove(self.path(id_))
        files.sync(self.folder)


def _check(record: JobRecord, id_: str) -> None:
    if record.id != id_:
        raise ValueError(f"it belongs in a file named {record.id}{_SUFFIX}")
    times = [record.next_at, record.planned_at, *sum(record.covered, ())]
    times += [at for run in record.history for at in (run.due_at, run.started_at, run.ended_at)]
    if any(moment and moment.tzinfo is None for moment in times):
        raise ValueError("a time lacks its zone")
    try:
        Schedule(record.cron, record.tz)
    except SwarmError as error:
        raise ValueError(error.message) from None
