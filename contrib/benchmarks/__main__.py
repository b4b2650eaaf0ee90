import argparse
import gc
import os
import platform

import psutil

from contrib.benchmarks import bare_engine, load, pool, rivals, searching

SUITES = {"peers": (bare_engine, rivals, searching), "load": (load,), "pool": (pool,)}

parser = argparse.ArgumentParser(prog="contrib/benchmark", description="It prints Markdown tables.")
parser.add_argument("suite", nargs="?", choices=SUITES, default="peers")
parser.add_argument("--only", metavar="WORD", default="", help="the measures whose name has it")
args = parser.parse_args()
gc.disable()  # Its pauses would be charged to whoever was being timed.

memory = psutil.virtual_memory().total / 2**30
print(
    f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
    f"Python {platform.python_version()}, load average {os.getloadavg()[0]:.1f}\n"
)
for suite in SUITES[args.suite]:
    suite.main(args.only)
