"""A Dask scheduler and worker processes on loopback, each in a folder of its own."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack

# Dask's own commands would also serve HTTP on every interface.
_START = """
import asyncio, sys
from distributed import Scheduler, Worker

async def main(*scheduler):
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    node = Worker(*scheduler, nthreads=1, **local) if scheduler else Scheduler(port=0, **local)
    async with node:
        print(node.address, flush=True)
        await node.finished()

asyncio.run(main(*sys.argv[1:]))
"""


class DaskCluster(ExitStack):
    def __init__(self):
        super().__init__()
        self.address = self._start()[1]

    def add_worker(self, **environment):
        return self._start(self.address, **environment)[0]

    def _start(self, *arguments, **environment):
        folder = self.enter_context(tempfile.TemporaryDirectory())
        own = {"HARNESS_CACHE_DIR": folder, "TMPDIR": folder}
        own["DASK_LOGGING__DISTRIBUTED"] = "error"
        process = subprocess.Popen(
            [sys.executable, "-c", _START, *arguments],
            cwd=folder,
            env=os.environ | own | environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process, process.stdout.readline().strip()
