#!/usr/bin/env python3
"""Adds an image to an OCI layout, for tests that need exact control of its layers.

A layer is a tar file, or entries separated by ";":

    d PATH [MODE [UID]]          a folder           l PATH TARGET   a symbolic link
    f PATH [TEXT [MODE [UID]]]   a file             h PATH TARGET   a hard link
    c PATH                       a device           z PATH BYTES    a file of zeros
"""
import argparse
import gzip
import hashlib
import io
import json
import platform
import tarfile
from pathlib import Path
from typing import Any

KINDS = {"d": tarfile.DIRTYPE, "l": tarfile.SYMTYPE, "h": tarfile.LNKTYPE, "c": tarfile.CHRTYPE}
NATIVE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def make_layer(spec: str) -> bytes:
    if spec.endswith(".tar"):
        return Path(spec).read_bytes()
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for kind, path, *rest in (entry.split() for entry in spec.split(";")):
            info = tarfile.TarInfo(path)
            info.type, info.mtime, data = KINDS.get(kind, tarfile.REGTYPE), 1_000_000_000, b""
            if kind in "lh":
                info.linkname = rest.pop(0)
            elif kind == "z":
                data = bytes(int(rest.pop(0)))
            elif kind == "f" and rest:
                data = rest.pop(0).encode()
            info.mode = int(rest.pop(0), 8) if rest else 0o755 if kind == "d" else 0o644
            info.uid = int(rest.pop(0)) if rest else 0
            info.size, info.devmajor, info.devminor = len(data), 1, 3
            tar.addfile(info, io.BytesIO(data))
    return out.getvalue()


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def path_of(descriptor: dict[str, Any]) -> str:
    return "blobs/" + str(descriptor["digest"]).replace(":", "/")


def put(folder: Path, kind: str, content: Any) -> dict[str, Any]:
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    descriptor = {"mediaType": "application/vnd.oci.image." + kind, "digest": digest(data), "size": len(data)}
    (folder / path_of(descriptor)).write_bytes(data)
    return descriptor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("layers", nargs="+")
    parser.add_argument("--tag", default="latest")
    parser.add_argument("--config", type=json.loads, default={}, help="Env, Entrypoint and so on, as JSON")
    parser.add_argument("--architecture", default=NATIVE)
    parser.add_argument("--multi-platform", action="store_true", help="put it in an index, after a foreign image")
    parser.add_argument("--docker-save", action="store_true", help="add manifest.json, as Docker 25 and later do")
    args = parser.parse_args()
    folder = args.folder
    (folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)

    tars = [make_layer(spec) for spec in args.layers]
    layers = [put(folder, "layer.v1.tar+gzip", gzip.compress(tar, 1, mtime=0)) for tar in tars]
    config = put(folder, "config.v1+json", {"os": "linux", "architecture": args.architecture, "config": args.config,
                                            "rootfs": {"type": "layers", "diff_ids": [digest(tar) for tar in tars]}})
    entry = put(folder, "manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": layers})
    print(entry["digest"])
    if args.multi_platform:
        foreign = {**entry, "digest": digest(b"absent"), "platform": {"os": "linux", "architecture": "s390x"}}
        native = {**entry, "platform": {"os": "linux", "architecture": NATIVE}}
        entry = put(folder, "index.v1+json", {"schemaVersion": 2, "manifests": [foreign, native]})

    index_path = folder / "index.json"
    index = json.loads(index_path.read_text()) if index_path.exists() else {"schemaVersion": 2, "manifests": []}
    index["manifests"].append({**entry, "annotations": {"org.opencontainers.image.ref.name": args.tag}})
    index_path.write_text(json.dumps(index))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    if args.docker_save:
        saved = {"Config": path_of(config), "RepoTags": [args.tag], "Layers": [path_of(layer) for layer in layers]}
        (folder / "manifest.json").write_text(json.dumps([saved]))


if __name__ == "__main__":
    main()
