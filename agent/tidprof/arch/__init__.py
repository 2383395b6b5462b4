"""Register and frame conventions, one package per architecture. `native` is this machine's."""

from tidprof.arch import x86_64 as native

__all__ = ["native"]
