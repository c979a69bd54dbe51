"""Records as JSON lines.

msgspec does nearly every line. Python's json takes those that strict JSON has no way to write:
a NaN, a byte order mark, or a name whose bytes are not UTF-8.
"""

import json
import math
from collections.abc import Iterable
from typing import get_args

import msgspec

from pipetui.base.errors import InputError
from pipetui.base.text import quoted
from pipetui.events.records import FORMAT_VERSION, Record, StepEnded

_TYPES = {each.__struct_config__.tag: each for each in get_args(Record)}
_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


def encode(records: Iterable[Record]) -> bytes:
    """A line for each record."""
    strict = [_with_finite_loss(each) if type(each) is StepEnded else each for each in records]
    try:
        return _encoder.encode_lines(strict)
    except UnicodeEncodeError:
        lines = (json.dumps(msgspec.to_builtins(each), separators=(",", ":")) for each in strict)
        return "".join(f"{line}\n" for line in lines).encode()


def _with_finite_loss(record: StepEnded) -> StepEnded:
    is_finite = math.isfinite(float(record.loss or 0))
    return record if is_finite else msgspec.structs.replace(record, loss="nan")


def decode(line: bytes) -> Record:
    """One line's record. Unknown keys are passed over, so that a version can gain optional ones."""
    try:
        return _decoder.decode(line)
    except (ValueError, RecursionError):
        return _decode_by_field(line)


def decode_whole_lines(data: bytes) -> list[Record] | None:
    """The record of each line, in one call. None if any line is blank, cut off or unusual."""
    try:
        records = _decoder.decode_lines(data)
    except (ValueError, RecursionError):
        return None
    return records if data.endswith(b"\n") and len(records) == data.count(b"\n") else None


def _decode_by_field(line: bytes) -> Record:
    """The slow way, which also names what is wrong with a line."""
    try:
        stored = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError("the line is not JSON") from error
    tag = stored.get("type") if isinstance(stored, dict) else None
    if not isinstance(tag, str) or tag not in _TYPES:
        raise InputError("the line is not a pipetui record")
    if tag == "header" and stored.get("version") != FORMAT_VERSION:
        raise InputError(
            f"its format is version {quoted(stored.get('version'))}, and this pipetui reads "
            f"version {FORMAT_VERSION}: upgrade pipetui"
        )
    values = []
    for field in msgspec.structs.fields(_TYPES[tag]):
        try:
            values.append(msgspec.convert(stored.get(field.name, field.default), field.type))
        except ValueError:
            raise InputError(f"the {tag} record's {field.name} is missing or wrong") from None
    record: Record = _TYPES[tag](*values)
    return record
