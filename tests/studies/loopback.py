"""A Dask scheduler or worker that keeps to 127.0.0.1: `python loopback.py [SCHEDULER]` prints its address."""

import asyncio
import socket
import sys
from pathlib import Path

HOST = "127.0.0.1"


def confine(patch, log):
    """Refuse, before it happens, any bind or connection beyond loopback. Dask's route look-up would be one."""

    def guarded(method):
        def call(self, address):
            if isinstance(address, tuple) and address[0] != HOST:
                if address[0] != "::1":  # On import, urllib3 binds there to see whether IPv6 works.
                    log.write_text(f"{method.__name__} {address}")
                raise RuntimeError(f"{address} is not loopback")
            return method(self, address)

        return call

    for name in ("bind", "connect", "connect_ex"):
        patch(socket.socket, name, guarded(getattr(socket.socket, name)))


async def serve(scheduler=None):
    from distributed import Scheduler, Worker

    local = {"host": HOST, "port": 0, "dashboard": False, "dashboard_address": f"{HOST}:0"}
    node = Worker(scheduler, nthreads=1, local_directory=".", **local) if scheduler else Scheduler(**local)
    async with node:
        print(node.address, flush=True)
        await node.finished()


if __name__ == "__main__":
    confine(setattr, Path("strayed"))
    asyncio.run(serve(*sys.argv[1:]))
