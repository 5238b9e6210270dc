"""Finding where in an HDF5 file each field of a record is."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import h5py  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from mapred.errors import BadValue, brief
from mapred.io.arrays import fits_only_transposed, transposed
from mapred.io.hdf5 import netcdf
from mapred.io.hdf5.files import OpenFiles
from mapred.types.datatype import DataType
from mapred.types.fields import Field, Header, by_position, is_named, is_vector, takes_all
from mapred.types.records import StructType
from mapred.types.spelling import nearest


class Location(NamedTuple):
    """Where a field's values are."""

    dataset: str
    steps: tuple[str | int | slice, ...] = ()
    """The way from the dataset inwards: members of a compound type by name, and columns of the second axis."""

    def pick(self, array: NDArray[Any]) -> NDArray[Any]:
        """Take this location's values out of an array of its dataset's rows."""
        for step in self.steps:
            array = array[step] if isinstance(step, str) else array[:, step]
        return array

    def __str__(self) -> str:
        named_steps = [str(step) for step in self.steps if not isinstance(step, slice)]
        return ".".join([self.dataset, *named_steps])


class _Members(NamedTuple):
    """The names and the locations of what is inside a group or a compound type."""

    header: Header
    locations: list[Location]


def no_rows_of(dataset: h5py.Dataset) -> NDArray[Any]:
    """Make an empty array with the shape and the type of a dataset's rows."""
    return np.empty((0, *dataset.shape[1:]), dataset.dtype)


class Finder:
    """Looks for the fields of a record in one open file."""

    def __init__(self, files: OpenFiles, file: h5py.File, datatype: DataType, fields: Sequence[Field]) -> None:
        self._files = files
        self._file = file
        self._datatype = datatype
        self._fields = fields
        self._listings: dict[tuple[str, str], _Members] = {}
        self._latest: dict[str, Any] = {}
        self._bare_dimensions: list[str] = []
        """The netCDF dimensions without values that a name has led to, for the error message."""

    def locations(self, group: str) -> list[Location | None]:
        """Find each field under `group`, by name or else by position.

        A field's location is None if its default or the file's path stands in.
        """
        start = Location("/" + group.strip("/"))
        node = self.node(start.dataset)
        if node is None or isinstance(node, h5py.Datatype):
            parents = map(self.node, map(str, PurePosixPath(start.dataset).parents))
            parent = next(filter(_is_group, parents))
            raise BadValue(f"has no group {group!r}; {_contents(parent)}; name one of those with --group")

        found = [self._find(start, field.name) for field in self._fields]
        lacking = [field.name for field, at in zip(self._fields, found, strict=True) if not at and field.needs_column]
        if any(found) and not lacking:
            return found

        # The names do not match, so the fields may be the parts of a single dataset.
        name = start.dataset
        if _is_group(node) and not is_named(self._datatype):
            name = self._lone_child(start) or name
        dataset = self.node(name)
        if netcdf.is_bare_dimension(dataset):
            self._bare_dimensions.append(name)
        elif isinstance(dataset, h5py.Dataset) and not (is_named(self._datatype) and dataset.dtype.names):
            return self._by_position(name, dataset)
        raise self._not_found(node, lacking)

    def node(self, name: str) -> Any:
        """Give the group or the dataset at a path, or None. The latest stays open, as it is often asked for again."""
        if name not in self._latest:
            self._latest = {name: self._files.find(self._file, name)}
        return self._latest[name]

    def _find(self, at: Location, name: str) -> Location | None:
        """Find the values of this name inside `at`, or give None.

        Dots or slashes in a name lead into a group, into a compound type, or to a numbered column.
        """
        whole = self._inside(at, name)
        if whole is not None and self._holds_values(whole):
            return whole
        for separator in re.finditer("[./]", name):
            outer = self._inside(at, name[: separator.start()])
            if outer is None:
                continue
            found = self._find(outer, name[separator.end() :])
            if found:
                return found
        return None

    def _holds_values(self, location: Location) -> bool:
        """Tell whether a location is a dataset or a part of one, and not a group or a bare netCDF dimension."""
        if location.steps:
            return True
        node = self.node(location.dataset)
        if netcdf.is_bare_dimension(node):
            self._bare_dimensions.append(location.dataset)
            return False
        return isinstance(node, h5py.Dataset)

    def _inside(self, at: Location, name: str) -> Location | None:
        """Go one step in from `at`: to a child or a member of this name, or to the column of this number."""
        listing = self._listing(at)
        if listing.locations:
            position = listing.header.position(name)
            return None if position is None else listing.locations[position]

        dataset = self.node(at.dataset)
        is_number = re.fullmatch("0|[1-9][0-9]*", name)
        if not is_number or not isinstance(dataset, h5py.Dataset) or not dataset.shape:
            return None
        shape = at.pick(no_rows_of(dataset)).shape
        if len(shape) > 1 and int(name) < shape[1]:
            return Location(at.dataset, (*at.steps, int(name)))
        return None

    def _listing(self, at: Location) -> _Members:
        """List the children of a group, or the members of a compound type. Anything else has none."""
        key = at.dataset, repr(at.steps)
        if key not in self._listings:
            node = self.node(at.dataset)
            inside = {}
            if _is_group(node):
                for name, child in netcdf.children(node).items():
                    inside[name] = Location(posixpath.join(at.dataset, child))
            elif isinstance(node, h5py.Dataset) and node.shape:
                for member in at.pick(no_rows_of(node)).dtype.names or ():
                    inside[member] = Location(at.dataset, (*at.steps, member))
            self._listings[key] = _Members(Header(list(inside)), list(inside.values()))
        return self._listings[key]

    def _lone_child(self, group: Location) -> str | None:
        """Give a group's only child, or None. Named types and netCDF dimensions with no values do not count."""
        found = None
        for child in self._listing(group).locations:
            node = self.node(child.dataset)
            if not netcdf.is_bare_dimension(node) and not isinstance(node, h5py.Datatype):
                if found:
                    return None
                found = child.dataset
        return found

    def _by_position(self, name: str, dataset: h5py.Dataset) -> list[Location | None]:
        """Place the fields in one dataset: as all of it, as its first members, or as its first columns."""
        fields = self._fields
        members = dataset.dtype.names
        if not members and (not isinstance(self._datatype, StructType) or len(fields) == 1):
            return [Location(name)]

        if members and len(members) >= len(fields):
            may_take_first = len(members) == 1 or not takes_all(self._datatype)
            if may_take_first:
                return [Location(name, (member,)) for member in members[: len(fields)]]

        is_matrix = not members and dataset.ndim == 2
        width = dataset.shape[1] if is_matrix else 0
        positions = by_position(fields, width)
        needed = sum(map(len, positions))
        if not 0 < needed <= width or (needed < width and takes_all(self._datatype)):
            if width and fits_only_transposed(dataset.shape, needed):
                raise transposed(name, dataset.shape, needed)
            raise BadValue(f"{_contents(dataset)}, which does not make a {self._datatype.name}")
        return [_columns(name, field, columns) for field, columns in zip(fields, positions, strict=True)]

    def _not_found(self, node: Any, lacking: list[str]) -> BadValue:
        """Make the error for fields that are not in `node`. `lacking` has the names that were not found."""
        datatype = self._datatype
        if self._bare_dimensions:
            cause = f"{self._bare_dimensions[0]} is a netCDF dimension with no variable, so it has no values"
            return BadValue(f"{cause}; leave it out of {datatype.name}, or name a variable")

        needs = "names no dataset"
        if is_named(datatype):
            needs = f"needs {', '.join(lacking[:9]) or 'a dataset'}"
        remedy = "name the group or the dataset with --group, or give the fields an Alias"
        names = list(node) if _is_group(node) else (node.dtype.names or [])
        remedy += nearest(lacking, Header(names).unused_by(self._fields))
        return BadValue(f"{datatype.name} {needs}, and {_contents(node)}; {remedy}")


def _columns(dataset: str, field: Field, columns: list[int]) -> Location | None:
    """Give the location of a field that takes these consecutive columns of a dataset, or None if it takes none."""
    if not columns:
        return None
    if is_vector(field.datatype):
        return Location(dataset, (slice(columns[0], columns[-1] + 1),))
    return Location(dataset, (columns[0],))


def _is_group(node: object) -> bool:
    return isinstance(node, h5py.Group)


def _contents(node: Any) -> str:
    """Describe what a group or a dataset holds, for an error message."""
    if _is_group(node):
        names = [f"{name}/" if _is_group(node.get(name)) else name for name in node]
        return f"{node.name} holds {brief(names)}"
    if node.dtype.names:
        return f"{node.name} has {brief(list(node.dtype.names))}"
    return f"{node.name} has the shape {node.shape}"
