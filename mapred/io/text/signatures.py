"""Telling from a file's name, or from the bytes at its ends, that it cannot be read as text."""

import os
import re
import struct
import zlib

from mapred.io.filesystem import read_at, size_of
from mapred.io.reader import input_error

_UNPACK = "unpack it first, or pack the text as .gz, .bz2 or .zst"
# Some of these have no signature. A small .z is as likely to hold coordinates as compress's output.
_PACKED_SUFFIX = re.compile(
    r"\.(Z|(?i:snappy|sz|lz4|deflate|zlib|zz|xz|lzma|lz|lzo|lzo_deflate|br|zip|7z|rar|tar|tgz|tbz2?|txz|tzst))\Z"
)
_PACKED = {
    rb"\x1f\x8b\x08": "holds gzip data; unpack it, or give it a name that ends in .gz",
    rb"BZh[1-9]1AY&SY": "holds bzip2 data; unpack it, or give it a name that ends in .bz2",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "holds zstd data; unpack it, or give it a name that ends in .zst",
    rb"\xfd7zXZ\0|\x5d\0\0[\0-\xff]{2}\xff{8}|LZIP\x01": f"holds xz, LZMA or lzip data; {_UNPACK}",
    rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18": f"holds LZ4 data; {_UNPACK}",
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY\0": f"holds Snappy data; {_UNPACK}",
    rb"\x89LZO\0|\x1f\x9d[\x89-\x90]": f"was packed by lzop or compress; {_UNPACK}",
    rb"7z\xbc\xaf|Rar!\x1a\x07|(?s:.{257})ustar(?:\0|  \0)": "is a 7z, RAR or tar archive; unpack it first",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a zip archive or an Office file; unpack it, or save it as CSV",
}
_OTHER_FORMATS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "is UTF-32, not {encoding}; read it with --encoding utf-32",
    rb"\xff\xfe|\xfe\xff": "is UTF-16, not {encoding}; read it with --encoding utf-16",
    rb"(?:[\t-~]\0){8}": "looks like UTF-16, not {encoding}; read it with --encoding utf-16-le",
    rb"(?:\0[\t-~]){8}": "looks like UTF-16, not {encoding}; read it with --encoding utf-16-be",
    rb"PAR1\x15": "is a Parquet file; read it with --format parquet",
    rb"\x89HDF\r\n": "is an HDF5 file; read it with --format hdf5",
    rb"\x93NUMPY": "is a numpy file; read it with --format npy",
    rb"Obj\x01|SEQ\x06|ARROW1\0\0": "is an Avro, SequenceFile or Arrow file; save it as Parquet",
}
_ZLIB_HEADERS = (b"x\x01", b"x^", b"x\x9c", b"x\xda")
_HADOOP_BLOCK_BYTES = 1 << 18
_HADOOP_HEADER_BYTES = 8
_ENOUGH_OF_A_BLOCK = 1 << 10
_INFLATED_BYTES = 1 << 12  # So many of the first bytes are tried as zlib data.
_BGZIP_HEADER = re.compile(rb"\x1f\x8b\x08\x04.{8}BC\x02\0", re.DOTALL)
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


class _Signatures:
    """Patterns for a file's first bytes, with what to say of a file that has each."""

    def __init__(self, complaints: dict[bytes, str]) -> None:
        self._complaints = list(complaints.values())
        self._pattern = re.compile(b"|".join(b"(%s)" % signature for signature in complaints))

    def complaint(self, head: bytes) -> str | None:
        """Give the complaint for the first signature that these bytes match, if any does."""
        found = self._pattern.match(head)
        if found and found.lastindex:
            return self._complaints[found.lastindex - 1]
        return None


_PACKED_SIGNATURES = _Signatures(_PACKED)
_OTHER_SIGNATURES = _Signatures(_OTHER_FORMATS)


def require_known_suffix(path: str) -> None:
    """Refuse a file whose name says that it is packed in a way that mapred cannot undo."""
    found = _PACKED_SUFFIX.search(os.path.splitext(path)[1])
    if found:
        raise input_error(path, f"mapred cannot unpack {found[0]} files; {_UNPACK}; if it is plain text, rename it")


def require_unpacked(path: str, head: bytes) -> None:
    """Refuse a stream whose first bytes show it to be packed. Not even lines of bytes would mean anything."""
    complaint = _PACKED_SIGNATURES.complaint(head)
    if complaint:
        raise input_error(path, complaint)
    if _is_zlib(head):
        raise input_error(path, f"holds deflated data; {_UNPACK}")
    if _is_hadoop_block(head):
        raise input_error(path, f"holds blocks that Hadoop or Spark compressed; {_UNPACK}")


def require_text(path: str, encoding: str, head: bytes) -> None:
    """Refuse a stream whose first bytes show it to be anything but text in this encoding."""
    complaint = _OTHER_SIGNATURES.complaint(head)
    if complaint:
        raise input_error(path, complaint.format(encoding=encoding.upper()))
    require_unpacked(path, head)


def require_whole_bgzip(path: str) -> None:
    """Refuse a bgzip file that lacks its last, empty block. Cut between two blocks, it is still valid gzip."""
    if not _BGZIP_HEADER.match(read_at(path, 0, len(_BGZIP_END))):
        return
    last_block = max(0, size_of(path) - len(_BGZIP_END))
    if read_at(path, last_block, len(_BGZIP_END)) != _BGZIP_END:
        remedy = "get a whole copy or, if you know that it is whole, unpack it with gunzip"
        raise input_error(path, f"is truncated: it lacks the EOF block with which bgzip ends a file; {remedy}")


def _is_zlib(head: bytes) -> bool:
    """Whether these bytes inflate. Text may start like that by chance, but has no checksum and no NUL."""
    if not head.startswith(_ZLIB_HEADERS):
        return False
    inflater = zlib.decompressobj()
    try:
        inflater.decompress(head[:_INFLATED_BYTES])
    except zlib.error:
        return False
    return inflater.eof or b"\0" in head[:_INFLATED_BYTES]


def _is_hadoop_block(head: bytes) -> bool:
    """Whether these bytes start with a block's plain and packed sizes, as Hadoop's Snappy, LZ4 and LZO files do."""
    if len(head) <= _HADOOP_HEADER_BYTES or head[_HADOOP_HEADER_BYTES] == 0:  # A zero there would suit UTF-32 instead.
        return False
    plain, packed = struct.unpack_from(">II", head)
    most_packed = plain + plain // 6 + 32  # Snappy's worst case.
    is_whole = len(head) >= min(_HADOOP_HEADER_BYTES + packed, _ENOUGH_OF_A_BLOCK)
    return bool(0 < plain <= _HADOOP_BLOCK_BYTES and 0 < packed <= most_packed and is_whole)
