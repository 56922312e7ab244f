//! What the packets that are not kernels wait for.

use std::sync::atomic::Ordering::Acquire;

use crate::address_space::{AddressSpace, Fault};
use crate::hsa::{self, Packet};
use crate::ledger::record;

pub(super) enum Condition {
    Nothing,
    /// Each signal has been seen at 0, not necessarily together. Those seen are struck out.
    All([u64; 5]),
    Any([u64; 5]),
    Value {
        signal: u64,
        value: i64,
        mask: i64,
        comparison: u32,
    },
}

impl Condition {
    /// A packet's kind in the ledger and its condition, unless its type is unknown.
    pub(super) fn of(packet: &Packet) -> Option<(u8, Self)> {
        let [signals @ .., _] = packet.body;
        Some(match (packet.packet_type, packet.vendor_format) {
            (hsa::BARRIER_AND, _) => (record::BARRIER_AND, Self::All(signals)),
            (hsa::BARRIER_OR, _) => (record::BARRIER_OR, Self::Any(signals)),
            (hsa::VENDOR, hsa::PM4_BUFFER) => (record::PM4, Self::Nothing),
            (hsa::VENDOR, hsa::BARRIER_VALUE) => {
                let [signal, value, mask, comparison, _] = signals;
                let value = value as i64;
                let mask = mask as i64;
                let comparison = comparison as u32;
                (record::BARRIER_VALUE, Self::Value { signal, value, mask, comparison })
            }
            _ => return None,
        })
    }

    pub(super) fn is_met(&mut self, space: AddressSpace) -> Result<bool, Fault> {
        let space = space.to_reach("a barrier's dependency");
        // Acquire: pairs with the release by whoever changes the signal.
        let value_of = |signal| Ok(space.shared::<hsa::Signal>(signal)?.value.load(Acquire));
        match self {
            Self::Nothing | Self::Value { signal: 0, .. } => Ok(true),
            Self::All(signals) => {
                for signal in signals.iter_mut().filter(|signal| **signal != 0) {
                    if value_of(*signal)? == 0 {
                        *signal = 0;
                    }
                }
                Ok(*signals == [0; 5])
            }
            Self::Any(signals) => {
                let mut given = signals.iter().filter(|signal| **signal != 0);
                given.try_fold(false, |met, signal| Ok(met || value_of(*signal)? == 0))
            }
            Self::Value { signal, value, mask, comparison } => {
                let order = (value_of(*signal)? & *mask).cmp(value);
                // The values of `hsa_signal_condition_t`.
                Ok(match comparison {
                    0 => order.is_eq(),
                    1 => order.is_ne(),
                    2 => order.is_lt(),
                    _ => order.is_ge(),
                })
            }
        }
    }
}
