"""Who may use a fieldbus. It has no tokens, and shows the part ids that HTTP keeps behind one."""

import logging
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address

from inspectline_service.settings import Settings

log = logging.getLogger(__name__)


class Peers:
    def __init__(self, settings: Settings) -> None:
        self._readers, self._writers = settings.reader_networks, settings.modbus_networks
        self.may_read = lru_cache(1024)(self._may_read)  # so a refusal is logged once

    def _may_read(self, host: str) -> bool:
        peer = _address(host)
        if not (allowed := any(peer in network for network in self._readers)):
            log.warning("%s may not read the fieldbus; add it to --fieldbus-readers", peer)
        return allowed

    def writer(self, host: str) -> str | None:
        """Its name for the audit log, if it may write over Modbus."""
        peer = _address(host)
        return str(peer) if any(peer in network for network in self._writers) else None


def _address(host: str) -> IPv4Address | IPv6Address:
    peer = ip_address(host)
    return (isinstance(peer, IPv6Address) and peer.ipv4_mapped) or peer
