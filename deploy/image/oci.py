"""Usage: oci.py ROOT NAME ARCHITECTURE ARCHIVE ENTRYPOINT... Packs a directory as an image.

The archive is an OCI image layout with one layer. It also has the list that `docker load` reads.
"""

import gzip
import hashlib
import io
import json
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path

_TYPE = "application/vnd.oci.image."
_COMPRESSION_LEVEL = 6


def write_image(
    root: Path, name: str, architecture: str, archive: Path, entrypoint: Sequence[str]
) -> None:
    files: dict[str, bytes] = {}

    def add_blob(kind: str, data: bytes) -> dict[str, object]:
        files[_blob_path(data)] = data
        return {"mediaType": _TYPE + kind, "digest": _digest(data), "size": len(data)}

    as_root = ("--owner=0", "--group=0", "--numeric-owner")
    layer = subprocess.check_output(["tar", "-cC", root, "--sort=name", *as_root, "."])
    packed = gzip.compress(layer, _COMPRESSION_LEVEL, mtime=0)
    platform = {"architecture": architecture, "os": "linux"}
    config = _encode(
        **platform,
        config={"Entrypoint": list(entrypoint), "Env": ["PATH=/usr/bin"]},
        rootfs={"type": "layers", "diff_ids": [_digest(layer)]},
    )
    manifest = _encode(
        schemaVersion=2,
        mediaType=_TYPE + "manifest.v1+json",
        config=add_blob("config.v1+json", config),
        layers=[add_blob("layer.v1.tar+gzip", packed)],
    )
    # Podman takes the name from the first, and containerd from the second.
    names = {"org.opencontainers.image.ref.name": name, "io.containerd.image.name": name}
    entry = add_blob("manifest.v1+json", manifest) | {"platform": platform, "annotations": names}
    files["oci-layout"] = _encode(imageLayoutVersion="1.0.0")
    files["index.json"] = _encode(schemaVersion=2, manifests=[entry])
    for_docker = {"Config": _blob_path(config), "RepoTags": [name], "Layers": [_blob_path(packed)]}
    files["manifest.json"] = json.dumps([for_docker]).encode()
    with tarfile.open(archive, "w") as output:
        for path, data in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(data)
            output.addfile(member, io.BytesIO(data))


def _encode(**fields: object) -> bytes:
    return json.dumps(fields).encode()


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _blob_path(data: bytes) -> str:
    return "blobs/" + _digest(data).replace(":", "/")


if __name__ == "__main__":
    write_image(Path(sys.argv[1]), sys.argv[2], sys.argv[3], Path(sys.argv[4]), sys.argv[5:])
