""".NET's CoreCLR."""

import re

from tidprof.runtimes.runtime import CodeName, Runtime, Situation

# "int32 [Assembly] Type::Method(int32)[Tier]"
_METHOD = re.compile(rb".*? \[([^\]]+)\] (.+\))(?:\[(\w+)\])?", re.DOTALL)


class DotNet(Runtime):
    """Recognises CoreCLR, and takes apart the names in its perf map."""

    name = ".NET"
    marker_symbols = (b"coreclr_initialize", b"g_dacTable")

    def split_name(self, raw: bytes) -> CodeName:
        method = _METHOD.fullmatch(raw)
        if method is None:
            return CodeName(raw)
        assembly, function, tier = method.groups(b"")
        return CodeName(function, assembly, tier=tier.decode())

    def advice(self, situation: Situation) -> str:
        if situation.sources:
            return ""
        return "Start .NET with DOTNET_PerfMapEnabled=3 to name its methods."
