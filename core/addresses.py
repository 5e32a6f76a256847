"""Network addresses, written HOST:PORT."""

import ipaddress
import re
from typing import NamedTuple, Self

from raftcast.core.errors import ValidationError
from raftcast.core.names import quoted

_ADDRESS = re.compile(
    r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<name>(?:[\w-]{1,63}\.?){1,16}+)):(?P<port>\d{1,5})",
    re.ASCII,
)


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _ADDRESS.fullmatch(text.strip())
        if not match:
            raise ValidationError(f"{quoted(text)} is not an address: write HOST:PORT")
        if not 1 <= int(match["port"]) <= 65535:
            raise ValidationError(
                f"{quoted(text)} is not an address: in HOST:PORT, a port is from 1 to 65535"
            )
        return cls(match["ipv6"] or match["name"], int(match["port"]))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def is_every_interface(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
