"""Where a broker is, and how to prove who one is. A secret is never in a setting or a message."""

import ipaddress
import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from seatrue_shared.errors import SeatrueError

if TYPE_CHECKING:
    import ssl

PASSWORD_VARIABLE = "SEATRUE_MQTT_PASSWORD"
_PORTS = {"mqtt": 1883, "mqtts": 8883}


def read_secret(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(4096).rstrip("\n")
    except OSError as error:
        raise SeatrueError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except ValueError:  # whose text would quote the secret
        raise SeatrueError(f"{path} is not text saved as UTF-8. Save it again.") from None


class Broker:
    """`url` is mqtt://HOST[:PORT], or mqtts:// for TLS, which always verifies the broker.

    Without a `password_file`, the password is that in the variable SEATRUE_MQTT_PASSWORD.
    `trusted_network` lets it go to another machine without TLS, as is sound inside a VPN.
    """

    def __init__(
        self,
        url: str,
        username: str | None = None,
        password_file: Path | None = None,
        ca_file: Path | None = None,
        cert_file: Path | None = None,
        cert_key_file: Path | None = None,
        trusted_network: bool = False,
    ) -> None:
        if ":" in url.rpartition("@")[0].rpartition("//")[2] or url.count("//") > 1:
            raise SeatrueError(
                "Keep the password out of the broker's URL. Put it in a password file, or in the "
                f"variable {PASSWORD_VARIABLE}."
            )
        try:
            parts = urlsplit(url)
            self.host, self.port = parts.hostname or "", parts.port or _PORTS[parts.scheme]
            sound = parts.scheme in _PORTS and self.host and not parts.path.strip("/") + parts.query
        except (KeyError, ValueError):
            sound = False
        if not sound:
            raise SeatrueError(
                "The broker's URL must be like mqtt://127.0.0.1:1883, or mqtts://HOST:8883 for TLS."
            )
        self.url, self.tls = url, parts.scheme == "mqtts"
        self.username = username or unquote(parts.username or "")
        self._password_file, self._trusted_network = password_file, trusted_network
        self._ca_file, self._cert_file, self._cert_key_file = ca_file, cert_file, cert_key_file
        if not self.tls and (ca_file or cert_file):
            raise SeatrueError(f"A certificate is given, but {url} has no TLS. Use mqtts://.")
        if cert_key_file and not cert_file:
            raise SeatrueError("A certificate's key is given. Give the certificate too.")
        if password_file and not self.username:
            raise SeatrueError("A password is given. Give the user name too.")

    def password(self) -> str | None:
        path = self._password_file
        found = read_secret(Path(path)) if path else os.environ.get(PASSWORD_VARIABLE)
        if found and self.username and not (self.tls or self._trusted_network or self._local()):
            raise SeatrueError(
                f"{self.url} would send the password unencrypted. Use mqtts:// or, inside a VPN, "
                "set trusted_network in the node file or --trusted-network."
            )
        return found

    def tls_context(self) -> "ssl.SSLContext | None":
        if not self.tls:
            return None
        import ssl

        files = [self._ca_file]
        try:
            context = ssl.create_default_context(cafile=self._ca_file)
            if self._cert_file:
                files = [self._cert_file, self._cert_key_file]
                # Without a password given, OpenSSL would wait for one at the terminal.
                context.load_cert_chain(self._cert_file, self._cert_key_file, password="")
        except OSError as error:
            raise SeatrueError(
                f"Cannot load {' with '.join(str(file) for file in files if file)}: "
                f"{error.strerror}. TLS needs PEM files, and a key with no passphrase."
            ) from error
        return context

    def _local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"
