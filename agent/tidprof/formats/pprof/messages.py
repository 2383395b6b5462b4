"""The messages of pprof's proto/profile.proto, as far as tidprof uses them.

A message that is nested in `Profile` or `Sample` is declared as bytes, which is the same on the
wire. So one that is already encoded can be used again, and one that is not needed is not decoded.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "int": _Field.TYPE_INT64,
    "uint": _Field.TYPE_UINT64,
    "sint": _Field.TYPE_SINT64,
    "bytes": _Field.TYPE_BYTES,
}
# Each field's number and type. A type in brackets is repeated.
_MESSAGES = {
    "Profile": {
        "sample_type": (1, "[bytes]"),
        "sample": (2, "[bytes]"),
        "mapping": (3, "[bytes]"),
        "location": (4, "[bytes]"),
        "function": (5, "[bytes]"),
        "string_table": (6, "[bytes]"),
        "time_nanos": (9, "int"),
        "duration_nanos": (10, "int"),
        "period_type": (11, "[bytes]"),
        "period": (12, "int"),
        "comment": (13, "int"),
        "default_sample_type": (14, "int"),
        # Ours alone, and far from the numbers that pprof may yet use.
        "timeline": (2001, "[bytes]"),
    },
    "ValueType": {"type": (1, "int"), "unit": (2, "int")},
    "Sample": {"location_id": (1, "[uint]"), "value": (2, "[int]"), "label": (3, "[bytes]")},
    "Label": {"key": (1, "int"), "str": (2, "int"), "num": (3, "int")},
    "Mapping": {
        "id": (1, "uint"),
        "memory_start": (2, "uint"),
        "memory_limit": (3, "uint"),
        "file_offset": (4, "uint"),
        "filename": (5, "int"),
        "build_id": (6, "int"),
        "has_functions": (7, "uint"),
    },
    "Line": {"function_id": (1, "uint"), "line": (2, "int")},
    "Location": {
        "id": (1, "uint"),
        "mapping_id": (2, "uint"),
        "address": (3, "uint"),
        "line": (4, "[Line]"),
    },
    "Function": {
        "id": (1, "uint"),
        "name": (2, "int"),
        "system_name": (3, "int"),
        "filename": (4, "int"),
        "start_line": (5, "int"),
    },
    # Three columns, with a row for each tick. The CPUs' samples interleave, so steps may go back.
    "Timeline": {
        "sample": (1, "[uint]"),
        "offset_step": (2, "[sint]"),
        "nanoseconds": (3, "[int]"),
    },
}


def _make_classes() -> list[Any]:
    """Described here, so that building tidprof needs no protoc."""
    file = descriptor_pb2.FileDescriptorProto(name="profile.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, spelling) in fields.items():
            kind = spelling.strip("[]")
            message.field.add(
                name=field_name,
                number=number,
                label=_Field.LABEL_OPTIONAL if kind == spelling else _Field.LABEL_REPEATED,
                type=_SCALARS.get(kind, _Field.TYPE_MESSAGE),
                type_name=None if kind in _SCALARS else kind,
            )
    described = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return [message_factory.GetMessageClass(described.message_types_by_name[n]) for n in _MESSAGES]


Profile, ValueType, Sample, Label, Mapping, Line, Location, Function, Timeline = _make_classes()
