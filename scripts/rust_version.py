"""Fails if a locked dependency needs a later Rust than Cargo.toml says, or if the README says another."""

import json
import subprocess
import sys
from pathlib import Path


def as_numbers(version: str) -> tuple[int, ...]:
    """Only the first two: 1.95 and 1.95.0 are the same."""
    return tuple(int(part) for part in version.split(".")[:2])


def main() -> None:
    command = ["cargo", "metadata", "--locked", "--all-features", "--format-version=1"]
    packages = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["packages"]
    stated = next(package["rust_version"] for package in packages if package["name"] == "cart-replica")
    faults = [
        f"{package['name']} {package['version']} needs Rust {package['rust_version']}, and Cargo.toml says {stated}"
        for package in packages
        if as_numbers(package["rust_version"] or stated) > as_numbers(stated)
    ]
    if f"Rust {stated} or later" not in Path("README.md").read_text(encoding="utf-8"):
        faults.append(f"README.md does not say Rust {stated} or later")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
