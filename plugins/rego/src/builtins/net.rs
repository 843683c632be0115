//! `net.cidr_*`. As in OPA, an IPv4 address that is written as IPv6 (`::ffff:10.0.0.1`) is that IPv4 address.

use std::net::IpAddr;

use anyhow::{Context, Result};
use regorus::Value;

use super::{Supplied, string};

pub(super) const FUNCTIONS: &[Supplied] = &[
    ("net.cidr_contains", 2, contains),
    ("net.cidr_intersects", 2, intersects),
    ("net.cidr_is_valid", 1, |args| Ok(network(&args[0]).is_ok().into())),
];

fn contains(args: &[Value]) -> Result<Value> {
    let inner = match string(&args[1])?.parse() {
        Ok(address) => Network::new(address, bits(address)),
        Err(_) => network(&args[1]).context("expects an IP address or a CIDR")?,
    };
    Ok(network(&args[0])?.contains(&inner).into())
}

fn intersects(args: &[Value]) -> Result<Value> {
    let (first, second) = (network(&args[0])?, network(&args[1])?);
    Ok((first.contains(&second) || second.contains(&first)).into())
}

fn network(cidr: &Value) -> Result<Network> {
    let parse = |cidr: &str| {
        let (address, prefix) = cidr.split_once('/').filter(|(_, prefix)| !prefix.starts_with('+'))?;
        let (address, prefix) = (address.parse().ok()?, prefix.parse().ok()?);
        (prefix <= bits(address)).then(|| Network::new(address, prefix))
    };
    parse(string(cidr)?).context("expects a CIDR")
}

fn bits(address: IpAddr) -> u32 {
    if address.is_ipv4() { 32 } else { 128 }
}

/// A range of addresses, with IPv4 mapped into IPv6.
struct Network {
    address: u128,
    host_bits: u32,
    is_ipv4: bool,
}

impl Network {
    fn new(address: IpAddr, prefix: u32) -> Self {
        let host_bits = bits(address) - prefix;
        let mapped = match address {
            IpAddr::V4(address) => address.to_ipv6_mapped(),
            IpAddr::V6(address) => address,
        };
        Self {
            address: mapped.into(),
            host_bits,
            is_ipv4: address.to_canonical().is_ipv4() && host_bits <= 32,
        }
    }

    fn contains(&self, other: &Self) -> bool {
        self.is_ipv4 == other.is_ipv4
            && self.host_bits >= other.host_bits
            && (self.address ^ other.address).checked_shr(self.host_bits).unwrap_or(0) == 0
    }
}
