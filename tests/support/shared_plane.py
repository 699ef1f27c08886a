"""One control plane for a whole session, returned to its first state for each test."""

import asyncio
import os
import re
from base64 import b64decode, b64encode

import aiohttp

from extender.sandbox.control_plane import ControlPlane

# What the API server writes for itself, some of it only after it has become ready.
HOUSEKEEPING = re.compile(
    rb"/registry/(masterleases|ranges|servicecidrs|flowschemas|prioritylevelconfigurations|peerserverleases)/"
    rb"|/registry/(leases/kube-system/apiserver-|configmaps/kube-system/(extension|kube)-apiserver-)"
    rb"|/registry/(services/specs/default/kubernetes|ipaddresses/10\.96\.0\.1)$"
)
ETCD_TRANSACTION_LIMIT = 128


class SharedPlane:
    """Objects that the control plane made for itself, such as the `default` namespace, are kept as a test left them."""

    def __init__(self):
        self.plane = None

    async def fresh(self):
        if self.plane is not None and self._argv != [process.argv for process in self._components]:
            self.close()
        try:
            await (self._start() if self.plane is None else self._restore())
        except BaseException:
            self.close()
            raise
        return self.plane

    def close(self):
        if self.plane is not None:
            self.plane.close()
            self.plane = None

    def end_extra_processes(self):
        if self.plane is None:
            return
        processes = self.plane.supervisor.processes
        for process in processes:
            if process not in self._components:
                process.kill()
                process.log_path.unlink(missing_ok=True)
        processes[:] = self._components

    async def _start(self):
        self.plane = await ControlPlane.start(audit=True)
        self._components = list(self.plane.supervisor.processes)
        self._scheduler = self.plane.scheduler
        self._argv = [list(process.argv) for process in self._components]
        self._pids = [process.pid for process in self._components]
        async with aiohttp.ClientSession(self.plane.etcd_url, raise_for_status=True) as etcd:
            self._first_keys = await _keys(etcd)

    async def _restore(self):
        self.end_extra_processes()
        plane = self.plane
        plane.scheduler = self._scheduler
        for process in self._components:
            process.thaw()
        await plane.etcd.start()
        if not plane.api_server.running or [plane.etcd.pid, plane.api_server.pid] != self._pids[:2]:
            # After an outage their watches may be backing off for many seconds.
            plane.controller_manager.kill()
            plane.scheduler.kill()
            await plane.api_server.start()
        await self._wipe()
        await asyncio.gather(*(process.start() for process in self._components if not process.running))
        self._pids = [process.pid for process in self._components]
        os.truncate(plane.audit_file, 0)

    async def _wipe(self):
        """Deletes straight from etcd, where no finalizer or grace period applies. Watchers see ordinary deletions."""
        async with aiohttp.ClientSession(self.plane.etcd_url, raise_for_status=True) as etcd:
            # A controller that has not seen the deletions yet may create more, so look again.
            while doomed := [key for key in await _keys(etcd) - self._first_keys if not HOUSEKEEPING.match(key)]:
                doomed.sort(key=lambda key: key.startswith(b"/registry/pods/"))  # Owners before their pods.
                deletions = [{"request_delete_range": {"key": b64encode(key).decode()}} for key in doomed]
                for start in range(0, len(deletions), ETCD_TRANSACTION_LIMIT):
                    batch = {"success": deletions[start : start + ETCD_TRANSACTION_LIMIT]}
                    (await etcd.post("/v3/kv/txn", json=batch)).release()
                await asyncio.sleep(0.03)


async def _keys(etcd):
    span = {"key": b64encode(b"/registry/").decode(), "range_end": b64encode(b"/registry0").decode()}
    async with etcd.post("/v3/kv/range", json={**span, "keys_only": True}) as response:
        return {b64decode(entry["key"]) for entry in (await response.json())["kvs"]}
