"""Whole stacks through the hand-written assembly of crypto, BLAS, compression and codec libraries.

Each library's own setting makes it take the code that it has for older processors.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.bench.harness import at_least, main, print_table, progress
from tests.live.recording import count, recording
from tests.live.tools import CACHE
from tests.live.workloads import WORKLOADS

WHEELS = ("numpy", "pillow", "isal", "zstandard", "blake3", "pynacl", "cryptography")
LIBRARIES = ("jpeg", "isal", "zstd", "blake3", "sodium", "cryptography", "gmp", "gcrypt", "gnutls")
BLAS_CORES = ("Prescott", "Nehalem", "Sandybridge", "Haswell")
# Values of OPENSSL_ia32cap.
OPENSSL_MASKS = {
    "without AVX-512": ":~0xffffffffe0230000",
    "without AVX2 and SHA": ":0",
    "without AVX and AES": "~0x1200000200000000:0",
}
OPENSSL_ALGORITHMS = (
    *(f"-evp aes-128-{mode}" for mode in ("gcm", "xts", "ocb", "ctr", "cbc")),
    *(f"-evp {name}" for name in ("chacha20-poly1305", "sha1", "sha256", "sha512", "sha3-256")),
    *("md5", "rsa2048", "ecdsap256", "ecdhx25519"),
)
ENCODERS = {
    "x264": "libx264",
    "x264, SSE4.2": "libx264 -x264-params asm=sse4.2",
    "x265": "libx265 -x265-params log-level=none",
    "libvpx": "libvpx-vp9 -cpu-used 5",
    "SVT-AV1": "libsvtav1",
}
DECODERS = {"H.264": "x264", "HEVC": "x265", "VP9": "libvpx", "AV1, by dav1d": "SVT-AV1"}
# With root's right to do so, SVT-AV1 takes every CPU at real-time priority, and the host stalls.
ORDINARY_PRIORITY = "setpriv", "--bounding-set=-sys_nice"
FFMPEG = *ORDINARY_PRIORITY, "ffmpeg", "-nostdin", "-y", "-loglevel", "error"


def python_with_wheels():
    home = CACHE / "assembly-sweep"
    subprocess.run([sys.executable, "-m", "venv", home], check=True)
    subprocess.run([home / "bin/pip", "install", "--quiet", *WHEELS], check=True)
    return home / "bin/python"


def cases(seconds, directory):
    """Each has a name, a command and what to add to its environment."""
    speed = (f"openssl speed -seconds 1 -bytes 16384 {each}" for each in OPENSSL_ALGORITHMS)
    openssl = "sh", "-ec", ";".join(speed)
    yield "OpenSSL", openssl, {}
    for name, mask in OPENSSL_MASKS.items():
        yield f"OpenSSL, {name}", openssl, {"OPENSSL_ia32cap": mask}

    script = python_with_wheels(), WORKLOADS / "bench/assembly.py", seconds
    yield "OpenBLAS", (*script, "blas"), {}
    for core in BLAS_CORES:
        yield f"OpenBLAS, {core}", (*script, "blas"), {"OPENBLAS_CORETYPE": core}
    for name in LIBRARIES:
        yield name, (*script, name), {}

    clip = "-f", "lavfi", "-i", f"testsrc2=size=640x360:duration={4 * seconds}"
    for name, encoder in ENCODERS.items():
        yield name, (*FFMPEG, *clip, "-c:v", *encoder.split(), directory / f"{name}.mkv"), {}
    for name, encoder in DECODERS.items():
        played = "-stream_loop", 20, "-i", directory / f"{encoder}.mkv"
        yield name, (*FFMPEG, *played, "-f", "null", "-"), {}


def benchmark(*, seconds=3, rate=499):
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for name, command, variables in cases(seconds, Path(directory)):
            progress(name)
            environment = os.environ | variables
            with recording("--no-source", "--", *command, rate=rate, env=environment) as done:
                pass
            samples = count(done.lines)
            rows.append((name, samples, count(done.lines, lambda line: not line.cut) / samples))
    print_table(("library", "samples", "whole"), [(n, s, f"{w:.1%}") for n, s, w in rows])
    name, _, share = min(rows, key=lambda row: row[2])
    return [at_least(f"whole stacks in the worst case, {name}", share, 0.97, ".1%")]


if __name__ == "__main__":
    main(benchmark)
