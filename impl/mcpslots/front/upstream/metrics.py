"""`GET /metrics`. Gauges are read from the snapshot at each scrape, so the two cannot disagree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from mcpslots.core.status import Snapshot
from mcpslots.daemon import wire
from mcpslots.front.upstream.sessions import Sessions


@dataclass
class Metrics(Collector):
    snapshot: Snapshot
    sessions: Sessions

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        snapshot, sessions = self.snapshot, self.sessions
        yield _labelled("budget_mode", "1 for the mode in force.", "mode", {snapshot.mode: 1})
        if snapshot.client_budget is not None:
            yield _gauge("budget_slots", "The cap of each budget.", snapshot.client_budget)
        fullest = max((budget.reserved_count for budget in snapshot.budgets), default=0)
        yield _gauge("reserved_slots", "Slots held, in the fullest budget.", fullest)
        yield _gauge("subprocesses", "Server processes.", snapshot.subprocess_count)
        yield _gauge("sessions", "Sessions, with the gateway's clients.", snapshot.session_count)
        yield _gauge("subscribers", "Open event streams.", sessions.subscriber_count)

        servers = [server for server in snapshot.servers if server.enabled]
        connected = {server.name: int(server.status == "connected") for server in servers}
        yield _labelled("server_connected", "1 while it is connected.", "server", connected)
        refused = {server.name: int(server.refused) for server in servers}
        yield _labelled("server_refused", "1 while it is refused a slot.", "server", refused)
        users = {server.name: sum(entry.refs for entry in server.entries) for server in servers}
        yield _labelled("server_sessions", "Sessions that use it.", "server", users)

        for name, meaning, count in (
            ("budget_warnings", "Warnings at 75%.", sessions.published[wire.BUDGET_WARNING]),
            ("refused_batches", "Batches of refusals.", sessions.published[wire.REFUSED_BATCH]),
            ("restarts", "Restarts done.", sessions.published[wire.SERVER_RESTARTED]),
            ("refused_restarts", "Restarts not done.", sessions.published[wire.RESTART_REFUSED]),
            ("dropped_subscribers", "Subscribers that fell behind.", sessions.dropped_count),
        ):
            yield CounterMetricFamily(f"mcpslots_{name}", meaning, count)


def _gauge(name: str, meaning: str, value: int) -> Metric:
    return GaugeMetricFamily(f"mcpslots_{name}", meaning, value)


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(f"mcpslots_{name}", meaning, labels=[label])
    for text, value in values.items():
        family.add_metric([text.encode(errors="backslashreplace").decode()], value)
    return family
