"""What a write into a folder removes of the parts that are there, and when it is refused."""

import os
from collections.abc import Collection, Iterator, Mapping

from mapred.errors import UsageError
from mapred.io.hive import partition_name
from mapred.io.marks import Listing, unfinished
from mapred.io.targets import Target, is_part, parts_suffix, suffix_of


def earlier_output(target: Target, found: dict[str, Listing]) -> dict[str, Listing]:
    """Pick the listings that belong to the table being written, from those of a folder and its partitions.

    The top of the folder has the name "". Raises UsageError if the write cannot go ahead, whichever partitions its
    rows turn out to have.
    """
    folder = target.folder
    _require_own_parts(target, found)
    if not (target.partition_by or found[""].has_partitions):
        found = {"": found[""]}  # It never had partitions, so a name=value folder in it is the output of another job.
    for partition, listing in found.items():
        if listing.is_mixed and (partition or target.keeps_parts):
            raise unfinished(os.path.join(folder, partition))
    if target.mode != "overwrite":
        _require_same_fields(target, found)
    return found


def _require_own_parts(target: Target, found: Mapping[str, Listing]) -> None:
    """Refuse a folder with files that would be replaced, or that other programs would take for part of the table."""
    folder = target.folder
    is_table = bool(target.partition_by or suffix_of(folder.rstrip("/")))
    may_hold_partitions = found[""].has_partitions or (target.partition_by and target.keeps_parts)
    for partition, listing in found.items():
        if partition and is_table and listing.parts and not may_hold_partitions:
            raise UsageError(f"{folder} holds {partition}, the output of another job; move it or pick another folder")
        for name in listing.others:
            if partition:  # Anything in a table's partition would be taken for its data.
                is_in_the_way = is_table
            else:
                is_in_the_way = is_part(name, folder) or (is_table and name.endswith(parts_suffix(folder)))
            if is_in_the_way:
                other = os.path.join(partition, name)
                raise UsageError(f"{folder} holds {other}, which mapred did not write; move it or pick another folder")


def _require_same_fields(target: Target, found: Mapping[str, Listing]) -> None:
    """Refuse to mix parts that are partitioned by different fields, or to remove partitions for that reason."""
    wanted = [partition_name(field, "").removesuffix("=") for field in target.partition_by]
    for partition, listing in found.items():
        fields = [name.partition("=")[0] for name in partition.split("/") if name]
        if listing.parts and fields != wanted and (partition or target.keeps_parts):
            raise UsageError(
                f"{target.folder} holds {partition or 'parts with no partition'}, but this write partitions by "
                f"{', '.join(target.partition_by) or 'no field'}; partition it alike, or replace all that is there "
                'with mode="overwrite" or --mode overwrite'
            )


def replaced_marks(
    target: Target, earlier: Mapping[str, Listing], written: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Give the partition and the name of each mark that a write removes, together with the mark's parts.

    `written` has the partitions that the write has rows for. The top of the folder is always among them.
    """
    if target.mode is None:
        _require_all_written(target, earlier, written)
    for partition, listing in earlier.items():
        if target.mode == "overwrite_partitions" and partition not in written:
            continue
        for mark in listing.marks:
            is_from_same_append = target.append_id and mark.endswith(target.append_id)
            if target.mode != "append" or is_from_same_append:
                yield partition, mark


def _require_all_written(target: Target, earlier: Mapping[str, Listing], written: Collection[str]) -> None:
    """Refuse a write with no mode if the folder holds a partition that it has no rows for."""
    lost = [partition for partition, listing in earlier.items() if listing.parts and partition not in written]
    if lost:
        others = f" and {len(lost) - 1:,} more" if len(lost) > 1 else ""
        raise UsageError(
            f"cannot write {target.folder}: it holds the partition {lost[0]}{others}, which this write has no rows "
            "for; give mode= or --mode: overwrite removes such partitions, overwrite_partitions keeps them, and "
            "append removes nothing"
        )
