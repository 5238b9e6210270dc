"""Connecting a pass to the checkpoint, which saves its work as it goes and may have some from earlier runs."""

from collections.abc import Callable, Sequence

from mapred.execution.chain import closures_of
from mapred.execution.job import Job, Moves
from mapred.execution.saved_work import Aggregate
from mapred.execution.scan import Branch, LocalInput, SplitInput, scan
from mapred.storage.store import Store
from mapred.udf import call_ids


def with_saved_work(
    job: Job,
    branches: Sequence[Branch],
    task: str,
    moves: Moves,
    signature: Callable[[], str],
    aggregate: Aggregate | None,
) -> Sequence[Branch]:
    """Collective: give the branches to scan, connected to the logs of any checkpoint.

    `signature` gives what decides their results, apart from functions and inputs. An aggregate's state covers
    consecutive splits of one input, so it is saved only during the first branch.
    """
    closures = list(dict.fromkeys(closure for branch in branches for closure in closures_of(branch.stages)))
    inputs = [branch.input for branch in branches if isinstance(branch.input, SplitInput)]
    if not (closures or inputs):
        return branches
    if not isinstance(branches[0].input, SplitInput):
        aggregate = None

    def description() -> str:
        splits = [(input.identity, input.splits, *input.left_out) for input in inputs]
        aggregate_name = aggregate.name if aggregate else None
        return ascii([signature(), aggregate_name, splits])

    name = closures[-1].name if closures else task
    if aggregate:
        closures += aggregate.closures
    saved = job.saver.open(name, description, closures, {input.identity: input.splits for input in inputs})
    if saved is None:
        return branches

    saved.add_calls(stage.kind for branch in branches for stage in branch.stages if stage.kind)
    resumed = []
    for number, branch in enumerate(branches):
        if isinstance(branch.input, SplitInput):
            saved_aggregate = aggregate if number == 0 else None
            resumed.append(branch._replace(log=saved.splits(number, saved_aggregate)))
        else:
            resumed.append(_with_calls_at_hand(job, branch._replace(number=number), task, moves))
    return resumed


def _with_calls_at_hand(job: Job, branch: Branch, task: str, moves: Moves) -> Branch:
    """Collective: fetch the saved calls for this rank's stored records, and give what is left of the branch.

    After another number of ranks, a rank must see a stage's records to ask for those, so the stages before it run now.
    """
    for stage in branch.stages:
        if not (stage.kind and stage.takes_records and job.logs[stage.kind].is_elsewhere(branch.number)):
            continue

        position = branch.stages.index(stage)
        records = Store(job.memory)
        (columns,) = scan(job, [branch._replace(stages=branch.stages[:position])], task, moves)
        for column in columns:
            records.append(column)
        job.logs[stage.kind].fetch(map(call_ids.of_records, records), branch.number)

        rest = LocalInput(records, records.nbytes, branch.input.pinned)
        branch = branch._replace(input=rest, stages=branch.stages[position:])
    return branch
