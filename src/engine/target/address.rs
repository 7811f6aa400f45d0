//! `S@`: addresses and networks as Python's `ipaddress` reads them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::engine::data::value::Value;
use crate::engine::fleet::packed::{Node, Shape};

pub enum Address {
    /// Compared as text, in its canonical form.
    One(IpAddr, String),
    Network(IpNet),
}

#[derive(Debug, PartialEq, Eq)]
pub enum AddressError {
    /// Holds the network that was probably meant.
    HostBits(IpNet),
    Malformed,
}

impl Address {
    pub fn read(text: &str) -> Result<Self, AddressError> {
        if let Some((ip, zone)) = scoped(text) {
            return Ok(Self::One(ip, canonical(ip) + zone));
        }
        let network = network(text).ok_or(AddressError::Malformed)?;
        if network.trunc() == network {
            Ok(Self::Network(network))
        } else {
            Err(AddressError::HostBits(network.trunc()))
        }
    }

    /// The grain that is searched for this address.
    pub fn grain(&self) -> &'static str {
        match self {
            Self::One(IpAddr::V4(_), _) | Self::Network(IpNet::V4(_)) => "ipv4",
            _ => "ipv6",
        }
    }

    /// `None` where the grain holds something on which Salt raises an error.
    pub fn matches(&self, grain: Node) -> Option<bool> {
        match (self, grain.shape()) {
            (Self::One(_, text), Shape::List) => Some(grain.children().any(|it| it.is_text(text))),
            (Self::One(_, text), Shape::Map) => Some(grain.get(text).is_some()),
            (Self::One(_, text), _) => Some(grain.as_str()?.contains(text)),
            (Self::Network(network), Shape::List) => {
                let mut answers = grain.children().map(|member| within(member, network));
                answers
                    .find(|answer| *answer != Some(false))
                    .unwrap_or(Some(false))
            }
            (Self::Network(network), _) => within(grain, network),
        }
    }
}

fn within(member: Node, network: &IpNet) -> Option<bool> {
    let ip = match member.as_str() {
        Some(text) => scoped(text)?.0,
        None => match member.to_value() {
            Value::Bool(truth) => Ipv4Addr::from(u32::from(truth)).into(),
            Value::Int(number) => match u32::try_from(number) {
                Ok(bits) => Ipv4Addr::from(bits).into(),
                Err(_) => Ipv6Addr::from(u128::try_from(number).ok()?).into(),
            },
            _ => return None,
        },
    };
    Some(network.contains(&ip))
}

/// An address, and its zone such as `%eth0` if it has one.
fn scoped(text: &str) -> Option<(IpAddr, &str)> {
    if let Ok(ip) = text.parse() {
        return Some((ip, ""));
    }
    let (address, zone) = text.split_at(text.find('%')?);
    let is_zone = zone.len() > 1 && !zone[1..].contains(['%', '/']);
    is_zone.then_some((IpAddr::V6(address.parse().ok()?), zone))
}

fn canonical(ip: IpAddr) -> String {
    match ip {
        IpAddr::V6(v6) if v6.to_ipv4_mapped().is_some() => {
            let [.., high, low] = v6.segments();
            format!("::ffff:{high:x}:{low:x}")
        }
        _ => ip.to_string(),
    }
}

fn network(text: &str) -> Option<IpNet> {
    let (address, mask) = text.split_once('/')?;
    let (ip, _) = scoped(address)?;
    let length = match mask.parse::<Ipv4Addr>() {
        Ok(mask) if ip.is_ipv4() => {
            let length = |mask| ipnet::ipv4_mask_to_prefix(mask).ok();
            length(mask).or(length(!mask))?
        }
        _ if mask.starts_with('+') => return None,
        _ => mask.parse().ok()?,
    };
    IpNet::new(ip, length).ok()
}

/// The grain that holds addresses of the same family as this one.
pub fn grain_for(address: &str) -> &'static str {
    if address.contains(':') {
        "ipv6"
    } else {
        "ipv4"
    }
}
