//! Recognises clouds' metadata services in a URL that is already refused, so that an approver is warned of them.

/// The shared address, ECS, EKS, Alibaba and Azure's host agent.
const ADDRESSES: [[u8; 4]; 5] =
    [[169, 254, 169, 254], [169, 254, 170, 2], [169, 254, 170, 23], [100, 100, 100, 200], [168, 63, 129, 16]];
/// Parts of hosts, the shared address inside a name or an IPv6 address among them.
const NAMES: [&str; 7] = [
    "metadata.goog",
    "metadata.tencentyun",
    "instance-data",
    "fd00:ec2:",
    "a9fe:a9fe",
    "169.254.169.254",
    "169-254-169-254",
];

pub(crate) fn is_named_in(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest).trim_start_matches('/');
    let authority = rest.split('/').next().unwrap_or_default().to_ascii_lowercase();
    let is_service = |host: &str| {
        host == "metadata" || address(host).is_some_and(|address| ADDRESSES.contains(&address.to_be_bytes()))
    };
    NAMES.iter().any(|name| authority.contains(name))
        || authority.split(['@', ':', '?', '#', '\\']).any(is_service)
}

/// Reads an IPv4 address as `inet_aton` does: up to four numbers in any base, of which the last fills the rest.
fn address(host: &str) -> Option<u32> {
    let number = |part: &str| match part.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => u32::from_str_radix(part, if part.starts_with('0') { 8 } else { 10 }).ok(),
    };
    let numbers: Vec<u32> = host.trim_end_matches('.').splitn(4, '.').map(number).collect::<Option<_>>()?;
    let (last, bytes) = numbers.split_last()?;
    Some(bytes.iter().zip([24, 16, 8]).fold(*last, |address, (byte, shift)| address | byte << shift))
}
