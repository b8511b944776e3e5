"""The hardware and versions that a set of figures belongs to."""

import os
import platform
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.contenders import Contender, NodeDriver
from bench.servers import Server


def describe(contenders: Sequence[Contender] = (), servers: Mapping[str, Server] = {}) -> dict[str, str]:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    facts = {
        "hardware": f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB",
        "system": f"{platform.system()} {platform.release()}, load {os.getloadavg()[0]:.1f} at the start",
        "python": platform.python_version(),
    }
    if any(isinstance(contender.driver, NodeDriver) for contender in contenders):
        facts["node"] = subprocess.check_output(["node", "--version"], text=True).strip().removeprefix("v")
    for contender in contenders:
        facts[contender.name] = f"{contender.driver.version()} on {servers[contender.name].description}"
    return facts


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return model[1] if model else platform.machine()
