//! The hosts that are not on the public internet.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::url::{Host, is_below};

/// Networks, each with the length of its prefix.
const SPECIAL_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8), // This machine, on many systems.
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10), // Carrier NAT, mesh VPNs and Alibaba's metadata.
    ([127, 0, 0, 0], 8),
    ([168, 63, 129, 16], 32), // Azure's host agent.
    ([169, 254, 0, 0], 16),   // Link-local, and most clouds' metadata.
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),   // Protocol assignments.
    ([192, 0, 2, 0], 24),   // Documentation.
    ([192, 88, 99, 0], 24), // 6to4 relays.
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),   // Benchmarks.
    ([198, 51, 100, 0], 24), // Documentation.
    ([203, 0, 113, 0], 24),  // Documentation.
    ([224, 0, 0, 0], 3),     // Multicast, reserved and broadcast.
];

/// Domains that only a local resolver answers for.
const LOCAL_DOMAINS: &str = "arpa consul corp home internal intranet lan local localdomain localdomain4 \
    localdomain6 localhost private svc test kubernetes.default metadata.goog metadata.tencentyun.com";

/// Public domains that resolve to loopback, or to whichever address is written in the name.
const ECHO_DOMAINS: &str = "1u.ms backname.io ddev.site fbi.com lacolhost.com lndo.site local.gd localho.st \
    localhost.direct localtest.me lvh.me nip.io rbndr.us sslip.io traefik.me vcap.me xip.io";

pub(crate) fn is_private(host: &Host) -> bool {
    match host {
        Host::Name(name) => is_private_name(name),
        Host::V4(address) => is_private_v4(*address),
        Host::V6(address) => is_private_v6(*address),
    }
}

fn is_private_name(name: &str) -> bool {
    let mut domains = LOCAL_DOMAINS.split(' ').chain(ECHO_DOMAINS.split(' '));
    // A name with no dot is looked up in the hosts file and the search domains.
    !name.contains('.')
        || domains.any(|domain| name == domain || is_below(name, domain))
        || spells_private_address(name)
}

/// Many more domains than are listed resolve `10.0.0.1.example.com` to the address in the name.
fn spells_private_address(name: &str) -> bool {
    let numbers: Vec<Option<u8>> = name.split(['.', '-']).map(|part| part.parse().ok()).collect();
    // Reverse DNS names of public hosts hold numbers too, so only the best-known ranges count.
    numbers.windows(4).any(|four| {
        matches!(
            four,
            [Some(10 | 127), Some(_), Some(_), Some(_)]
                | [Some(169), Some(254), Some(_), Some(_)]
                | [Some(192), Some(168), Some(_), Some(_)]
        )
    })
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    SPECIAL_V4
        .iter()
        .any(|&(network, prefix)| (address.to_bits() ^ u32::from_be_bytes(network)).leading_zeros() >= prefix)
}

fn is_private_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => true,
        // 6to4 and ISATAP tunnel to an IPv4 address.
        [0x2002, ..] | [.., 0 | 0x200, 0x5efe, _, _] => true,
        // Loopback, mapped, NAT64, local and multicast addresses are all outside global unicast.
        [first, ..] => !(0x2000..=0x3fff).contains(&first),
    }
}
