"""Stands between sshd and `swarm`, and withholds the reply that has the text in `~/swallow`.

It then deletes that file: the daemon has accepted, and the client has not heard.
"""

import subprocess
import sys
from pathlib import Path

wanted = Path.home() / "swallow"
bridge = subprocess.Popen(["swarm", *sys.argv[1:]], stdout=subprocess.PIPE)
for line in bridge.stdout:
    if wanted.exists() and wanted.read_bytes() in line:
        wanted.unlink()
        bridge.stdout.read()
        break
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()
sys.exit(bridge.wait())
