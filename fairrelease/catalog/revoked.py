"""What was revoked. It belongs to the files, so it reaches every release that holds one."""

from fairrelease.catalog.manifest import Manifest
from fairrelease.records import Record


class Revoked(Record):
    releases: set[str] = set()  # those that an owner named
    files: dict[str, str] = {}  # SHA-256 -> the release with which it was revoked

    def datasets(self, manifest: Manifest) -> dict[str, str]:
        """The definitions that have a revoked file, and the release with which that was revoked."""
        held = ((name, f.sha256) for name, own in manifest.datasets.items() for f in own.files)
        return {name: self.files[checksum] for name, checksum in held if checksum in self.files}

    def touches(self, manifest: Manifest) -> bool:
        return manifest.release_id in self.releases or bool(self.datasets(manifest))
