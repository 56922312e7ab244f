//! Counter values. They are made up, by rules that let a test work them out from a kernel's grid.

use std::collections::BTreeMap;

use super::registers::{self, BLOCKS, Block};
use super::{Activity, Index, share};

const EVENT_BITS: u32 = 0x1ff;

#[derive(Default)]
pub(super) struct Counters {
    /// By select register and instance, where none stands for all.
    events: BTreeMap<(u32, Option<u32>), u32>,
    counting: bool,
    since_reset: Activity,
}

impl Counters {
    pub(super) fn write(&mut self, register: u32, value: u32, index: Index) {
        let selects = |block: &Block| block.counters.iter().any(|counter| counter.0 == register);
        if register == registers::MONITOR_CONTROL {
            self.counting = value & 0xf == registers::START;
            if value & 0xf == registers::RESET {
                self.since_reset = Activity::default();
            }
        } else if BLOCKS.iter().any(selects) {
            self.events.insert((register, index.instance), value & EVENT_BITS);
        }
    }

    pub(super) fn read(&self, register: u32, index: Index) -> Option<u32> {
        let mut all =
            BLOCKS.iter().flat_map(|block| block.counters.iter().map(move |c| (block, c)));
        let (block, &(select, low)) =
            all.find(|(block, (_, low))| register == *low || register == block.high(*low))?;
        let selected = |instance| self.events.get(&(select, instance));
        let event = *selected(index.instance).or(selected(None))?;
        let Activity { workgroups, waves, cycles } = self.since_reset;
        let part = index.instance.unwrap_or(0) * block.engines() + index.engine.unwrap_or(0);
        let part_of = |total| share(total, part, block.instances * block.engines());
        let value = match (block.name, event) {
            ("GRBM", _) | ("SQ", 3) => cycles,
            ("SPI", 49) => part_of(workgroups),
            ("SQ", 26) => part_of(waves).wrapping_mul(16),
            ("TCC", 3) => part_of(waves).wrapping_mul(4),
            ("TCC", 17) => part_of(waves).wrapping_mul(3),
            _ => part_of(waves),
        };
        Some(if register == low { value as u32 } else { (value >> 32) as u32 })
    }

    pub(super) fn count(&mut self, kernel: Activity) {
        if self.counting {
            let total = &mut self.since_reset;
            total.workgroups = total.workgroups.wrapping_add(kernel.workgroups);
            total.waves = total.waves.wrapping_add(kernel.waves);
            total.cycles = total.cycles.wrapping_add(kernel.cycles);
        }
    }
}
