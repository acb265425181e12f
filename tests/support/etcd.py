"""A real etcd on loopback, and a relay through which a daemon can be cut off from it."""

import json
import select
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import httpx2

from tests.support.paths import ROOT
from tests.support.waiting import until

ETCD = shutil.which("etcd") or ROOT / ".tools/etcd/bin/etcd"


class Etcd:
    def __init__(self, urls, processes, http):
        self.urls, self.processes, self.http = urls, processes, http

    @property
    def flags(self):
        return [word for url in self.urls for word in ("--etcd", url)]

    @property
    def living(self):
        pairs = zip(self.urls, self.processes, strict=True)
        return [url for url, process in pairs if process.poll() is None]

    def post(self, path, body=None, url=None):
        return self.http.post(f"{url or self.living[0]}/v3/{path}", json=body or {})

    def is_ready(self):
        assert len(self.living) == len(self.urls), "etcd has exited; see its log"
        with suppress(httpx2.TransportError):
            return all(self.post("kv/range", {"key": "AA=="}, url).is_success for url in self.urls)

    def kill_leader(self):
        for url, process in zip(self.urls, self.processes, strict=True):
            status = self.post("maintenance/status", url=url).json()
            if status["leader"] == status["header"]["member_id"]:
                process.kill()
                return process.wait()
        raise AssertionError("etcd has no leader")


@contextmanager
def etcd_cluster(folder, size=1, flags=(), tls: ssl.SSLContext | None = None):
    with ExitStack() as stack:
        # The sockets stay bound, though never listening, so that nothing else takes the ports.
        ports = [_reserve_port(stack) for _ in range(2 * size)]
        urls = [f"{'https' if tls else 'http'}://127.0.0.1:{port}" for port in ports[:size]]
        peers = [f"http://127.0.0.1:{port}" for port in ports[size:]]
        members = ",".join(f"m{number}={peer}" for number, peer in enumerate(peers))
        processes = []
        for number, (url, peer) in enumerate(zip(urls, peers, strict=True)):
            command = [ETCD, "--name", f"m{number}", "--data-dir", folder / f"etcd-{number}"]
            command += "--listen-client-urls", url, "--advertise-client-urls", url
            command += "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer
            command += "--heartbeat-interval", "50", "--election-timeout", "500"
            command += "--initial-cluster", members, "--bcrypt-cost", "4", *flags
            log = stack.enter_context((folder / f"etcd-{number}.log").open("wb"))
            processes.append(subprocess.Popen(command, stderr=log, env={}))
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)
        http = stack.enter_context(httpx2.Client(trust_env=False, timeout=30, verify=tls or False))
        etcd = Etcd(urls, processes, http)
        until(etcd.is_ready)
        yield etcd


def _reserve_port(stack):
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def first_lines(etcd, body, count):
    """The first messages of a watch."""
    with etcd.http.stream("POST", f"{etcd.urls[0]}/v3/watch", json=body) as response:
        lines = response.iter_lines()
        return [json.loads(next(lines)) for _ in range(count)]


class Relay:
    """Passes TCP on to each member. While it is cut it drops all bytes, and closes nothing."""

    def __init__(self, etcd):
        self.is_cut = self._is_closed = False
        ports = [int(url.rpartition(":")[2]) for url in etcd.urls]
        self._targets = {socket.create_server(("127.0.0.1", 0)): port for port in ports}
        self.flags = [f"--etcd=http://127.0.0.1:{it.getsockname()[1]}" for it in self._targets]
        self._partners = {}
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._is_closed = True
        self._thread.join()
        for each in (*self._targets, *self._partners):
            each.close()

    def _run(self):
        while not self._is_closed:
            for ready in select.select([*self._targets, *self._partners], [], [], 0.1)[0]:
                if ready in self._targets:
                    self._accept(ready)
                elif ready in self._partners:
                    self._pass_on(ready)

    def _accept(self, listener):
        near = listener.accept()[0]
        try:
            far = socket.create_connection(("127.0.0.1", self._targets[listener]))
        except OSError:
            near.close()
        else:
            self._partners |= {near: far, far: near}

    def _pass_on(self, source):
        with suppress(OSError):
            if data := source.recv(1 << 16):
                if not self.is_cut:
                    self._partners[source].sendall(data)
                return
        partner = self._partners.pop(source)
        del self._partners[partner]
        source.close()
        partner.close()
