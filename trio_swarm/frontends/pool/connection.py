"""Reaching the Temporal server that the settings name, and saying why that failed."""

import contextlib
import ipaddress
import os
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from temporalio.client import Client
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from trio_swarm import config
from trio_swarm.protocol.errors import Code, SwarmError
from trio_swarm.system import files
from trio_swarm.system.places import Places

_START = "temporal server start-dev --db-filename pool.db"
_REFUSED = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)


def settings() -> config.Settings:
    file = config.SettingsFile(Places.find().settings)
    current = file.current()
    if file.error:
        raise file.error
    return current


async def connect(identity: str = "swarm") -> Client:
    pool = settings().pool
    key = _read(pool.api_key_file)
    certificates = [_read(it) for it in (pool.ca_file, pool.cert_file, pool.key_file)]
    is_local = _is_loopback(pool.address)
    wants_tls = (
        pool.tls if pool.tls is not None else any(certificates) or bool(key and not is_local)
    )
    if not (wants_tls or is_local or pool.tls is False):
        cure = "Set tls = true under [pool], or tls = false on a network that encrypts."
        plain = f"{pool.address} is another machine, and prompts would go there in plain text."
        raise SwarmError(Code.INVALID_SETTINGS, f"{plain} {cure}")
    tls = TLSConfig(
        server_root_ca_cert=certificates[0],
        client_cert=certificates[1],
        client_private_key=certificates[2],
    )
    # Its own log would repeat each failed poll while the server is away.
    quiet = TelemetryConfig(logging=LoggingConfig(TelemetryFilter("ERROR", "ERROR")))
    try:
        return await Client.connect(
            pool.address,
            namespace=pool.namespace,
            api_key=key.decode("utf-8-sig").strip() if key else None,
            tls=tls if wants_tls else False,
            identity=identity,
            runtime=Runtime(telemetry=quiet),
        )
    except (RuntimeError, ValueError) as error:
        raise _unreachable(str(error)) from None


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        if error.status in _REFUSED:
            cure = "Check the key or the certificate under [pool] in the settings."
            raise SwarmError(Code.NOT_PERMITTED, f"The pool's server refused us. {cure}") from None
        if lacks_namespace(error):
            cure = "Check `namespace` under [pool] in the settings."
            raise SwarmError(Code.INVALID_SETTINGS, f"{error.message} {cure}") from None
        raise _unreachable(error.message) from None


def lacks_namespace(error: RPCError) -> bool:
    """Only its words tell a missing namespace from a missing workflow."""
    return error.status == RPCStatusCode.NOT_FOUND and "amespace" in error.message


def _unreachable(said: str) -> SwarmError:
    address = settings().pool.address
    if "ConnectionRefused" in said or "tcp connect error" in said:
        cure = f"Start one with `{_START}`, or set its address under [pool] in the settings."
        return SwarmError(Code.POOL_UNREACHABLE, f"No Temporal server answers at {address}. {cure}")
    if found := re.search(r"InvalidCertificate\((\w+)", said):
        cure = "Check `ca_file` and `address` under [pool] in the settings."
        untrusted = f"The certificate of {address} is not trusted ({found[1]})."
        return SwarmError(Code.POOL_UNREACHABLE, f"{untrusted} {cure}")
    cause = " ".join(said.split())[:300]
    failed = f"The Temporal server at {address} cannot be used ({cause})."
    return SwarmError(Code.POOL_UNREACHABLE, f"{failed} Check [pool] in the settings.")


def _is_loopback(address: str) -> bool:
    host = urlsplit(f"//{address}").hostname or ""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _read(path: str | None) -> bytes | None:
    try:
        return files.read(os.path.expanduser(path)) if path else None
    except OSError as error:
        unread = f"{path}, which [pool] in the settings names, cannot be read: {error.strerror}."
        raise SwarmError(Code.INVALID_SETTINGS, unread) from None
