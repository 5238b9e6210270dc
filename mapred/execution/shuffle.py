"""The part that reduces and joins share: group locally, plan, exchange."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapred.balance import BALANCERS
from mapred.balance.census import Census
from mapred.balance.workload import Workload
from mapred.columns.column import Column, fields_of
from mapred.columns.grouping import Runs
from mapred.execution.job import Job
from mapred.execution.pipeline import Flow
from mapred.execution.skew import counts, observe
from mapred.metrics.steps import Skew, Step
from mapred.shuffle.cache import joint_digest
from mapred.shuffle.plan import Plan
from mapred.shuffle.reader import Inbox
from mapred.shuffle.routing import Address, Parcels, Route, by_plan, deliver, follow
from mapred.shuffle.writer import Combine, Outbox
from mapred.types.datatype import Codec
from mapred.types.keys import KeyCodec


class Arrival(NamedTuple):
    inboxes: list[Inbox]
    plan: Plan
    digest: bytes
    """Of every rank's keys and sizes. Empty if they cannot be known again."""


class _Remembered(NamedTuple):
    plan: Plan
    routes: list[Route]
    skew: Skew


@dataclass
class Shuffle:
    job: Job
    step: Step
    keys: KeyCodec
    balancer: str

    def collect(self, flow: Flow, value: Codec, combine: Combine | None = None) -> Outbox:
        """Collective: run a flow of pairs into an outbox, with its values as this type."""
        job, step, (given_key, given_value) = self.job, self.step, flow.codec.children
        empty = Runs(self.keys.empty(), np.empty(0, np.int64), value.empty())
        tally = not job.repeated(step) or job.settings.forecast is not None
        outbox = Outbox(empty, job.memory, job.cache_for(step), combine, tally)
        with step.phase("map"):
            for keys, values in map(fields_of, flow.columns(job, f"{step.name}: map", self.balancer)):
                with step.phase("group"):
                    outbox.add(self.flat(given_key, keys), value.adopt(given_value, values))
        with step.phase("group"):
            outbox.close()
        step.mine["mapped"] += outbox.pairs
        return outbox

    def flat(self, codec: Codec, keys: Column) -> Column:
        return self.keys.flatten(self.keys.codec.adopt(codec, keys))

    def move(
        self, outboxes: Sequence[Outbox], work: Workload, remedy: str | None, address: Address | None = None
    ) -> Arrival:
        """Collective: bring each key's pairs together, where the balancer or else `address` puts them.

        `remedy` is the advice for a key that dominates the step. Without one, nobody looks at the skew.
        """
        job, step, team = self.job, self.step, self.job.team
        job.progress.begin(f"{step.name}: exchange", sum(outbox.pairs_left for outbox in outboxes), "pairs")
        with job.sending(step, "exchange"):
            footprint, spilled = team.allreduce(np.sum([[box.nbytes, box.runs is None] for box in outboxes], axis=0))
            digest = b"" if spilled or address else joint_digest(team, b"".join(box.digest for box in outboxes))
            name = (self.balancer, self.keys.codec.name, work.identity, remedy is None, digest)
            known: _Remembered | None = job.cache.get_everywhere(team, name) if digest else None
        inboxes = [Inbox(outbox.empty, job.memory, int(footprint) // team.size) for outbox in outboxes]
        step.plan_reused = known is not None
        if known:
            plan, step.skew = known.plan, known.skew
            with job.sending(step, "exchange"):
                for outbox, route, inbox in zip(outboxes, known.routes, inboxes, strict=True):
                    follow(team, outbox, route, inbox)
        else:
            plan = self._plan(outboxes, work, remedy, placed=address is not None)
            with job.sending(step, "exchange"):
                routes = list(self._deliver(outboxes, inboxes, lambda side: address or by_plan(plan, team.rank, side)))
            if digest and len(routes) == len(outboxes):
                job.cache.put(name, _Remembered(plan, routes, step.skew), plan.nbytes + sum(r.nbytes for r in routes))
        step.mine["pairs"] = sum(inbox.pairs for inbox in inboxes)
        return Arrival(inboxes, plan, digest)

    def _plan(self, outboxes: Sequence[Outbox], work: Workload, remedy: str | None, placed: bool) -> Plan:
        job, step = self.job, self.step
        census = Census(job.team, job.memory, work, lambda: counts(outboxes), len(outboxes))
        with job.sending(step, "balance"):
            plan = BALANCERS["hash" if placed else self.balancer](census, job.team.size)
        if remedy is not None:
            with step.phase("balance"):
                step.skew = observe(job, step.name, census, None if placed else plan, outboxes, self.keys, remedy)
        return plan

    def _deliver(
        self, outboxes: Sequence[Outbox], inboxes: Sequence[Inbox], address: Callable[[int], Address]
    ) -> Iterator[Route]:
        for side, (outbox, inbox) in enumerate(zip(outboxes, inboxes, strict=True)):
            if route := deliver(self.job.team, outbox, self._counted(address(side)), inbox, self.step):
                yield route

    def _counted(self, address: Address) -> Address:
        def counted(runs: Runs) -> Parcels:
            self.job.progress.piece(len(runs.values), len(runs.values))
            return address(runs)

        return counted
