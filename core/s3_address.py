"""Addresses of the form s3://BUCKET/KEY."""

import re
from pathlib import Path

SCHEME = "s3://"
_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{1,254}")


def is_address(text: object) -> bool:
    return isinstance(text, str) and text.strip().lower().startswith(SCHEME)


def is_plain_key(key: str) -> bool:
    """Whether it can also be a path inside a folder."""
    return all(part not in ("", ".", "..") and "\0" not in part for part in key.split("/"))


def split_address(address: str) -> tuple[str, str]:
    """The bucket and the key. The error never repeats the address, into which a key may have been pasted."""
    bucket, _, key = address.strip()[len(SCHEME) :].rstrip("/").partition("/")
    if not is_address(address) or not _BUCKET.fullmatch(bucket) or (key and not is_plain_key(key)):
        raise ValueError(
            "write an address as s3://BUCKET/PREFIX; the endpoint and the keys belong in the AWS_* variables"
        )
    return bucket, key


def plain_address(address: str) -> str:
    return SCHEME + "/".join(filter(None, split_address(address)))


def local_copy(address: str, home: Path) -> Path:
    return home.joinpath("s3", *split_address(address))
