//! Which machines have a connection to the master's publish port, from Linux's table of sockets.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use nix::ifaddrs::getifaddrs;

use super::Local;

const DEFAULT_PUBLISH_PORT: u16 = 4505;
const ESTABLISHED: &str = "01";

impl Local {
    /// A minion on this machine counts under all of the machine's addresses, as in Salt.
    pub fn peers(&self) -> BTreeSet<IpAddr> {
        let Ok(port) = self.settings.port("publish_port", DEFAULT_PUBLISH_PORT) else {
            return BTreeSet::new();
        };
        let mut peers = BTreeSet::new();
        for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
            let table = std::fs::read_to_string(table).unwrap_or_default();
            peers.extend(table.lines().filter_map(|line| peer(line, port)));
        }
        if peers.contains(&Ipv4Addr::LOCALHOST.into()) {
            peers.extend(own_addresses());
            peers.retain(|peer| !peer.is_loopback());
        }
        peers
    }
}

fn own_addresses() -> impl Iterator<Item = IpAddr> {
    let interfaces = getifaddrs().into_iter().flatten();
    interfaces.filter_map(|interface| Some(interface.address?.as_sockaddr_in()?.ip().into()))
}

/// The far end of the socket on this line, if it is connected to `port`.
fn peer(line: &str, port: u16) -> Option<IpAddr> {
    let [_, local, remote, state] = line.split_whitespace().take(4).collect::<Vec<_>>()[..] else {
        return None;
    };
    if state != ESTABLISHED || u16::from_str_radix(local.split_once(':')?.1, 16) != Ok(port) {
        return None;
    }
    // The address is written as 32-bit words in the machine's byte order.
    let mut bytes = Vec::new();
    for word in remote.split_once(':')?.0.as_bytes().chunks(8) {
        let word = u32::from_str_radix(str::from_utf8(word).ok()?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let v4 = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from);
    let v6 = <[u8; 16]>::try_from(&*bytes).map(IpAddr::from);
    Some(v4.or(v6).ok()?.to_canonical())
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::peer;

    #[test]
    fn only_established_connections_to_the_port_count() {
        let mapped = "0000000000000000FFFF00000200000A";
        for (line, found) in [
            ("0: 0100000A:1199 0200000A:C350 01 0", Some("10.0.0.2")),
            (&format!("1: 0:1199 {mapped}:C350 01 0"), Some("10.0.0.2")),
            ("2: 0100000A:119A 0200000A:C350 01 0", None),
            ("3: 0100000A:1199 0200000A:C350 06 0", None),
            ("sl local_address rem_address st", None),
        ] {
            assert_eq!(peer(line, 4505), found.map(|it| it.parse().unwrap()));
        }
    }
}
