"""Public corpora, fetched by name from pinned commits."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from runexp.atomic import apply_umask
from runexp.errors import RunError
from runexp.paths import cache_folder

HOST = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class KnownCorpus:
    """A public corpus that can be downloaded by name."""

    # owner/repository/commit, and any folder below.
    location: str
    # The name and SHA-256 of each split's file.
    files: Mapping[str, tuple[str, str]]
    credit: str


KNOWN = {
    "ncap": KnownCorpus(
        "leodotnet/neural-chinese-address-parsing/54cf6bde941a152cc096f54294254fc4ee288fa7/data",
        {
            "train": (
                "train.txt",
                "a2eab8e29c8d114a7bde9ea881355e38d79a08b0f190c4e253ce0e1068b3d1ac",
            ),
            "dev": (
                "dev.txt",
                "8e3b1b56ab517ba4657a881e32eeca7ec839706fc858cbda554c0d107e98b354",
            ),
            "test": (
                "test.txt",
                "530dad1fea6e926def69e8d18d2a2b810658729baa53a5dae287a8ffe4d5607d",
            ),
        },
        'Li, Lu, Xie and Li, "Neural Chinese Address Parsing", NAACL 2019 '
        "(github.com/leodotnet/neural-chinese-address-parsing; no licence stated)",
    ),
    "wnut17": KnownCorpus(
        "leondz/emerging_entities_17/e52a2d2a71ac1a051ca2d532eef28653c5c02603",
        {
            "train": (
                "wnut17train.conll",
                "731820e13f71af324c6b55a1575ec2ce59fbaa2a0806f8f0400b98d56cd6a7a5",
            ),
            "dev": (
                "emerging.dev.conll",
                "e053b752b8155113ca66e7db08af5f2f5f43ab993694e4774f1ec5bad42312d8",
            ),
            "test": (
                "emerging.test.annotated",
                "2aa79b764e56ec9264a1b30fdd9b70195bd00ff400b62edd8f399d5f13c178f0",
            ),
        },
        "Derczynski, Nichols, van Erp and Limsopatham, WNUT 2017 shared task "
        "(github.com/leondz/emerging_entities_17; CC BY 4.0)",
    ),
}


def fetch(name: str, split: str) -> Path:
    """The path of one split's file, verified by its hash. It is downloaded unless it is cached."""
    import pooch

    corpus = KNOWN[name]
    file, digest = corpus.files[split]
    host = os.environ.get("RUNEXP_CORPUS_MIRROR") or HOST
    url = f"{host.rstrip('/')}/{corpus.location}/{file}"
    folder = cache_folder() / "corpora" / name
    downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    try:
        return pooch.retrieve(url, f"sha256:{digest}", file, folder, _fetched, downloader)
    except PermissionError as error:
        raise RunError(
            f"{error.filename}: {error.strerror}. Set RUNEXP_CACHE to a folder of your own."
        ) from error
    # The errors of `requests` are OSErrors, and pooch reports a wrong hash as a ValueError.
    except (OSError, ValueError) as error:
        raise RunError(
            f'the corpus "{name}" could not be downloaded from {url} into {folder}: {error}\n'
            "Try again, set RUNEXP_CORPUS_MIRROR to a mirror, or give --data a folder that "
            "holds your own copy."
        ) from error


def _fetched(file: str, action: str, _: object) -> Path:
    if action != "fetch":
        apply_umask(Path(file))
    return Path(file)


def credit_for(files: Iterable[Path]) -> str | None:
    """If these files are exact copies of a known corpus's, that corpus's credit."""
    digests = set()
    for path in files:
        with path.open("rb") as file:
            digests.add(hashlib.file_digest(file, "sha256").hexdigest())
    for corpus in KNOWN.values():
        if digests and digests <= {digest for _, digest in corpus.files.values()}:
            return corpus.credit
    return None
