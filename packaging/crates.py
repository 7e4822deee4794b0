#!/usr/bin/env python3
"""Usage: crates.py check | copyright | licences | bundled PACKAGE... | prune VENDOR

Describes the crates that the packages bundle, as Cargo.lock has them.
  check      fails if a crate has a licence that is not allowed, or is not from crates.io
  copyright  prints the holders and licence of each crate, as paragraphs of debian/copyright
  licences   prints the SPDX expression for the programs, with the crates that they link
  bundled    prints RPM's Provides line for each crate that those Cargo packages link
  prune      reduces each crate in VENDOR that no Linux build uses to its manifest, and
             deletes the others' tests
"""
import json
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent
TARGETS = [f"{cpu}-unknown-linux-gnu" for cpu in ["x86_64", "aarch64", "riscv64gc"]]
PROGRAMS = ["pam_yescrypt", "yescrypt-helper", "yescryptd", "yescryptctl", "yescrypt-crypt",
            "yescrypt-slapd"]
ALLOWED = ["MIT", "Apache-2.0", "BSD-3-Clause", "Unicode-3.0"]
REGISTRY = "registry+https://github.com/rust-lang/crates.io-index"
# packaging/debian/copyright has the texts of these.
OUR_LICENCES = ["Apache-2.0", "MIT"]
NOTICE = re.compile(r"^\W*Copyright\s+(?:\([cC]\)|©|(?=\d|[A-Z]\w+ [A-Z]))\s*(\S.*)$", re.MULTILINE)


@dataclass
class Crate:
    name: str
    version: str
    expression: str
    authors: list[str]
    folder: Path

    def terms(self) -> list[list[str]]:
        """One licence from each list applies. Choices that are not allowed are left out."""
        terms = [sorted(set(re.split(r" OR |/", term.strip("()"))) & set(ALLOWED))
                 for term in self.expression.split(" AND ")]
        if not all(terms):
            sys.exit(f"{self.name} is under {self.expression}, which is not in ALLOWED")
        return terms

    def licence_texts(self) -> list[str]:
        names = re.compile("LICEN[CS]E|COPY|NOTICE", re.IGNORECASE)
        files = [it for it in self.folder.iterdir() if it.is_file() and names.match(it.name)]
        return [file.read_text() for file in sorted(files)]

    def holders(self) -> list[str]:
        notices = [line.strip() for text in self.licence_texts() for line in NOTICE.findall(text)]
        # The Apache licence ends in a blank form, and a few notices have only years.
        notices = [it for it in notices if "yyyy" not in it and re.search("[a-z]", it)]
        return list(dict.fromkeys(notices)) or self.authors or [f"The {self.name} developers"]


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=SOURCE, text=True)


def crates(*selection: str) -> list[Crate]:
    """The crates from a registry that `cargo tree` shows for this selection."""
    targets = [f"--target={target}" for target in TARGETS]
    tree = cargo("tree", "--prefix=none", *targets, *selection).splitlines()
    used = {tuple(line.split()[:2]) for line in tree}
    platforms = [f"--filter-platform={target}" for target in TARGETS]
    packages = json.loads(cargo("metadata", "--format-version=1", *platforms))["packages"]
    return [Crate(it["name"], it["version"], it["license"], it["authors"],
                  Path(it["manifest_path"]).parent)
            for it in packages if it["source"] and (it["name"], "v" + it["version"]) in used]


def linked(programs: list[str]) -> list[Crate]:
    return crates("--edges=normal,no-proc-macro", *(f"--package={name}" for name in programs))


def needed() -> list[Crate]:
    """The linked crates, and those that the build or the tests use."""
    return crates("--workspace")


def check() -> None:
    for package in tomllib.loads((SOURCE / "Cargo.lock").read_text())["package"]:
        if package.get("source", REGISTRY) != REGISTRY:
            sys.exit(f"{package['name']} comes from {package['source']}, and not from crates.io")
    for crate in needed():
        crate.terms()


def licence_text(name: str, users: list[Crate]) -> str:
    """A licence's text as a field of debian/copyright, from the first crate that has it."""
    opening = {"BSD-3-Clause": "Redistribution and use", "Unicode-3.0": "NOTICE TO USER"}[name]
    text = next(text for crate in users for text in crate.licence_texts() if opening in text)
    lines = text[text.index(opening):].strip().splitlines()
    return "\n".join(f" {line.strip() or '.'}" for line in lines)


def print_copyright() -> None:
    everything = needed()
    for crate in everything:
        print(f"\nFiles: vendor/{crate.name}-{crate.version}/*")
        print("Copyright:", "\n ".join(crate.holders()))
        licence = ", and ".join(" or ".join(choices) for choices in crate.terms())
        print("License:", licence.replace("MIT", "Expat"))
    for name in ALLOWED:
        users = [crate for crate in everything if any(name in term for term in crate.terms())]
        if users and name not in OUR_LICENCES:
            print(f"\nLicense: {name}\n{licence_text(name, users)}")


def print_licences() -> None:
    terms = [OUR_LICENCES] + [term for crate in linked(PROGRAMS) for term in crate.terms()]
    parts = {term[0] if len(term) == 1 else f"({' OR '.join(term)})" for term in terms}
    print(" AND ".join(sorted(parts)))


def print_bundled(programs: list[str]) -> None:
    for crate in linked(programs):
        print(f"Provides:       bundled(crate({crate.name})) = {crate.version.replace('-', '~')}")


def prune(vendor: Path) -> None:
    """Cargo reads every manifest in Cargo.lock, but the other files include Windows binaries."""
    keep = {f"{crate.name}-{crate.version}" for crate in needed()}
    for folder in list(vendor.iterdir()):
        checksums = json.loads((folder / ".cargo-checksum.json").read_text())
        if folder.name in keep:
            # No build uses a crate's own tests, and some of those have other licences.
            for tests in ["test", "tests"]:
                shutil.rmtree(folder / tests, ignore_errors=True)
            files = {name: it for name, it in checksums["files"].items()
                     if (folder / name).exists()}
            (folder / ".cargo-checksum.json").write_text(json.dumps(checksums | {"files": files}))
            continue
        manifest = (folder / "Cargo.toml").read_text()
        shutil.rmtree(folder)
        (folder / "src").mkdir(parents=True)
        (folder / "src/lib.rs").touch()
        (folder / "Cargo.toml").write_text(manifest)
        (folder / ".cargo-checksum.json").write_text(json.dumps(checksums | {"files": {}}))


match sys.argv[1:]:
    case ["check"]:
        check()
    case ["copyright"]:
        print_copyright()
    case ["licences"]:
        print_licences()
    case ["bundled", *programs]:
        print_bundled(programs)
    case ["prune", folder]:
        prune(Path(folder))
    case _:
        sys.exit(__doc__)
