"""The parts of a simulation's snapshot, of which some may have no particles of a type, and so no datasets for it."""

import re
from collections.abc import Sequence

import h5py  # type: ignore[import-untyped]
import numpy as np

from mapred.errors import BadValue
from mapred.io.hdf5.files import OpenFiles
from mapred.io.hdf5.inputs import InputFiles
from mapred.types.fields import Field, normalized

_PARTICLE_TYPE = re.compile(r"parttype(\d+)")
_HALO_COUNTS = {"group": ("Ngroups_ThisFile",), "subhalo": ("Nsubgroups_ThisFile", "Nsubhalos_ThisFile")}
"""The attributes of a halo catalogue's header that count the entries of each group."""


def is_part_without_records(
    files: OpenFiles, file: h5py.File, group: str, fields: Sequence[Field], inputs: InputFiles
) -> bool:
    """Tell whether the group that the fields lie in is empty or absent because this file has no such records."""
    name = _top_group(file, group, fields)
    if name is None:
        return False
    node = files.find(file, name)
    is_empty = isinstance(node, h5py.Group) and len(node) == 0
    if node is not None and not is_empty:
        return False

    count = _declared_count(files, file, name)
    if count is None:
        real_name = inputs.real_name(name)  # SWIFT links names such as StarsParticles to the numbered groups.
        if real_name is None:
            return False
        count = _declared_count(files, file, real_name)
        if count is None:
            return is_empty or bool(_PARTICLE_TYPE.fullmatch(_key(real_name)))
    if count:
        raise BadValue(f"has no datasets in {name}, though its Header counts {count:,} there; get a whole copy")
    return True


def _top_group(file: h5py.File, group: str, fields: Sequence[Field]) -> str | None:
    """Name the one child of the root that all fields are looked for in, or give None if there is no such one."""
    if group.strip("/"):
        return group.strip("/").partition("/")[0]
    names = {re.split("[./]", field.name)[0] for field in fields if field.needs_column}
    if len(names) != 1:
        return None
    wanted = names.pop()
    spellings = (name for name in file if isinstance(name, str) and _key(name) == _key(wanted))
    return next(spellings, wanted)


def _key(name: str) -> str:
    """Give the form in which the names of groups are compared."""
    return normalized(name.strip("/"))


def _declared_count(files: OpenFiles, file: h5py.File, name: str) -> int | None:
    """Give the number of records that the file's header declares for a group, or None if it does not say."""
    header = files.find(file, "Header")
    if header is None:
        return None

    particle_type = _PARTICLE_TYPE.fullmatch(_key(name))
    if particle_type:
        attributes: tuple[str, ...] = ("NumPart_ThisFile",)
        index = int(particle_type[1])
    else:
        attributes = _HALO_COUNTS.get(_key(name), ())
        index = 0
    for attribute in attributes:
        counts = np.ravel(header.attrs.get(attribute, []))
        if index < len(counts):
            return int(counts[index])
    return None
