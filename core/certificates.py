"""Certificate files, checked here because gRPC gives no useful error for a bad one."""

import codecs
import os
import ssl
from pathlib import Path

from raftcast.core.errors import ValidationError


def read_pem(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise ValidationError(f"cannot read {path}: {error.strerror}") from None


def read_certificates(path: str | os.PathLike[str]) -> bytes:
    pem = read_pem(path)  # Only once, since it may be a pipe.
    text = pem.decode("ascii", "ignore")
    if text.count("-----BEGIN ") > text.count("-----END "):
        raise ValidationError(f"{path} is cut short: a -----BEGIN line has no -----END")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError):
        raise ValidationError(
            f"{path} holds no certificate in PEM form (-----BEGIN CERTIFICATE-----"
            " at the start of a line, in UTF-8)"
        ) from None
    return pem
