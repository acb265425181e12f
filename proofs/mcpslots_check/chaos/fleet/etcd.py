"""A simulated etcd, as its JSON gateway shows it. It has the calls that a fleet makes."""

from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass
from operator import eq, lt
from typing import Any, Final

from mcpslots.protocol.messages import Json
from mcpslots_check.chaos.host.clock import Clock, Timer

_RESULTS: Final = {"EQUAL": eq, "LESS": lt}
_TARGETS: Final = {"CREATE": "create_revision", "MOD": "mod_revision"}
_NO_LEASE: Final = "etcdserver: requested lease not found"


class EtcdError(Exception):
    def __init__(self, status: int, code: int, message: str) -> None:
        self.status, self.body = status, {"error": message, "message": message, "code": code}


@dataclass(eq=False)
class Watcher:
    span: Json
    send: Callable[[Json], object]


class SimulatedEtcd:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.revision = 1
        self.pairs: dict[bytes, Json] = {}
        self.leases: dict[int, tuple[int, Timer]] = {}  # the length of each, and its end
        self.watchers: list[Watcher] = []
        self._history: list[Json] = []
        self._compacted = 0
        self._last_lease = 0

    def call(self, path: str, request: Json) -> Json:
        """Raises EtcdError."""
        reply: Json = getattr(self, "_" + path.replace("/", "_"))(request)
        reply = self._with_header(reply)
        return {"result": reply} if path == "lease/keepalive" else reply

    def watch(self, request: Json, send: Callable[[Json], object]) -> Watcher:
        span = request["create_request"]
        watcher, start = Watcher(span, send), int(span["start_revision"])
        send({"result": self._with_header({"created": True})})
        if start < self._compacted:
            send(
                {
                    "result": {
                        "header": {},
                        "canceled": True,
                        "compact_revision": str(self._compacted),
                    }
                }
            )
        else:
            self._tell(watcher, [it for it in self._history if _revision(it) >= start])
            self.watchers.append(watcher)
        return watcher

    def elect(self) -> None:
        """A new leader gives every lease its whole length again."""
        for lease, (ttl, _) in list(self.leases.items()):
            self._extend(lease, ttl)

    def _lease_grant(self, request: Json) -> Json:
        self._last_lease += 1
        lease = int(request.get("ID", self._last_lease))
        self._extend(lease, int(request["TTL"]))
        return {"ID": str(lease), "TTL": str(request["TTL"])}

    def _lease_keepalive(self, request: Json) -> Json:
        if (lease := int(request["ID"])) not in self.leases:
            return {"ID": str(lease)}
        self._extend(lease, ttl := self.leases[lease][0])
        return {"ID": str(lease), "TTL": str(ttl)}

    def _lease_revoke(self, request: Json) -> Json:
        if (lease := int(request["ID"])) not in self.leases:
            raise EtcdError(404, 5, _NO_LEASE)
        self.leases.pop(lease)[1].cancel()
        keys = [key for key, pair in self.pairs.items() if pair.get("lease") == str(lease)]
        self._commit([self._delete(key) for key in sorted(keys)])
        return {}

    def _kv_range(self, request: Json) -> Json:
        found = [self.pairs[key] for key in self._keys(request)]
        reply = {"count": str(len(found)), "kvs": found} if found else {}
        if request.get("count_only"):
            reply.pop("kvs", None)
        return reply

    def _kv_compaction(self, request: Json) -> Json:
        self._compacted = max(self._compacted, int(request["revision"]))
        self._history = [it for it in self._history if _revision(it) >= self._compacted]
        return {}

    def _kv_txn(self, request: Json) -> Json:
        has_succeeded = all(map(self._holds, request.get("compare", [])))
        steps = request.get("success" if has_succeeded else "failure", [])
        if max(len(request.get(part, [])) for part in ("success", "failure")) > 128:
            raise EtcdError(400, 3, "etcdserver: too many operations in txn request")
        for step in steps:
            if int(step.get("request_put", {}).get("lease", 0)) not in (0, *self.leases):
                raise EtcdError(404, 5, _NO_LEASE)
        events: list[Json] = []
        responses: list[Json] = []
        for step in steps:
            if "request_put" in step:
                events.append(self._put(step["request_put"]))
                responses.append({"response_put": {}})
            elif "request_range" in step:
                responses.append({"response_range": self._kv_range(step["request_range"])})
            else:
                keys = self._keys(step["request_delete_range"])
                events += map(self._delete, keys)
                responses.append(
                    {"response_delete_range": {"deleted": str(len(keys))} if keys else {}}
                )
        self._commit(events)
        return {"responses": responses, **({"succeeded": True} if has_succeeded else {})}

    def _holds(self, condition: Json) -> bool:
        """A key that is missing counts as one with revision 0."""
        field, compare = _TARGETS[condition["target"]], _RESULTS[condition["result"]]
        values = [int(self.pairs[key][field]) for key in self._keys(condition)] or [0]
        return all(compare(value, int(condition[field])) for value in values)

    def _put(self, request: Json) -> Json:
        key, revision = b64decode(request["key"]), str(self.revision + 1)
        old = self.pairs.get(key, {"create_revision": revision, "version": "0"})
        self.pairs[key] = pair = {
            "key": request["key"],
            "create_revision": old["create_revision"],
            "mod_revision": revision,
            "version": str(int(old["version"]) + 1),
            "value": request["value"],
        }
        if lease := int(request.get("lease", 0)):
            pair["lease"] = str(lease)
        return {"kv": pair}

    def _delete(self, key: bytes) -> Json:
        pair = {"key": self.pairs.pop(key)["key"], "mod_revision": str(self.revision + 1)}
        return {"type": "DELETE", "kv": pair}

    def _commit(self, events: list[Json]) -> None:
        if events:
            self.revision += 1
            self._history += events
            for watcher in list(self.watchers):
                self._tell(watcher, events)

    def _tell(self, watcher: Watcher, events: list[Json]) -> None:
        if events := [it for it in events if _is_in(b64decode(it["kv"]["key"]), watcher.span)]:
            watcher.send({"result": self._with_header({"events": events})})

    def _extend(self, lease: int, ttl: int) -> None:
        if lease in self.leases:
            self.leases[lease][1].cancel()
        self.leases[lease] = ttl, self.clock.call_later(ttl, self._lease_revoke, {"ID": lease})

    def _keys(self, span: Json) -> list[bytes]:
        return sorted(key for key in self.pairs if _is_in(key, span))

    def _with_header(self, reply: Json) -> Json:
        return {"header": {"revision": str(self.revision)}, **reply}


def _is_in(key: bytes, span: Json) -> bool:
    start = b64decode(span["key"])
    return start <= key < b64decode(span["range_end"]) if "range_end" in span else key == start


def _revision(event: Any) -> int:
    return int(event["kv"]["mod_revision"])
