"""What a guest's host builds for it: the arguments of calls of `workloads.build`."""

from tests.live.plugins import library_recipe

_SHAPES = ("shapes.c", "-fno-builtin", "-Wl,-z,lazy")
SHAPES = {"x86_64": _SHAPES, "aarch64": (*_SHAPES, "-mbranch-protection=standard")}
_JNI = "/usr/lib/jvm/default-java/include"
SORTING = ("java/sorting.c", "-shared", "-fPIC", f"-I{_JNI}", f"-I{_JNI}/linux")
LIVES = ("lives.c", "-DWORK=work")
SMALL_JIT = ("small_jit.c", "-fno-omit-frame-pointer")
PLUGINS = (("plugins.c",), *map(library_recipe, ("one", "two")))
