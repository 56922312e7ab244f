//! The gfx90a's commands and registers for counters and thread trace, at their true addresses, so
//! that the commands of AMD's own aqlprofile work too.

/// Opcodes.
pub(crate) const COPY_DATA: u32 = 0x40;
pub(crate) const SET_SH_REG: u32 = 0x76;
pub(crate) const SET_UCONFIG_REG: u32 = 0x79;

/// The first registers that those last two can set.
pub(crate) const SH_BASE: u32 = 0x2c00;
pub(crate) const UCONFIG_BASE: u32 = 0xc000;

/// What a copy reads from and writes to.
pub(crate) const PERF_REGISTER: u32 = 4;
pub(crate) const MEMORY: u32 = 5;

pub(crate) const COUNT_ENABLE: u32 = 0x2e0b;

/// Chooses the instance and the shader engine that other registers refer to.
pub(crate) const INDEX: u32 = 0xc200;
pub(crate) const EVERY_INSTANCE: u32 = 1 << 30;
pub(crate) const EVERY_ENGINE: u32 = 1 << 31;
pub(crate) const EVERYWHERE: u32 = 7 << 29;

pub(crate) const MONITOR_CONTROL: u32 = 0xd808;
pub(crate) const RESET: u32 = 0;
pub(crate) const START: u32 = 1;
pub(crate) const STOP: u32 = 2;
pub(crate) const SAMPLE: u32 = 0x401;

/// The trace buffer's address and size count pages.
pub(crate) const TRACE_BASE: u32 = 0xc330;
pub(crate) const TRACE_BASE_HIGH: u32 = 0xc337;
pub(crate) const TRACE_SIZE: u32 = 0xc331;
/// The compute unit in bits 0 to 4, and its SIMDs in 8 to 11.
pub(crate) const TRACE_TARGET: u32 = 0xc332;
pub(crate) const TRACE_MODE: u32 = 0xc336;
pub(crate) const TRACE_ON: u32 = 1 << 21;
/// It counts tokens.
pub(crate) const TRACE_WRITE_POINTER: u32 = 0xc339;
pub(crate) const TOKEN_BYTES: u64 = 32;
pub(crate) const TRACE_STATUS: u32 = 0xc33a;
pub(crate) const TRACE_FULL: u32 = 1 << 31;
pub(crate) const TRACE_USER_DATA: u32 = 0xc342;

/// A part of the GPU that has counters.
pub(crate) struct Block {
    pub(crate) name: &'static str,
    /// aqlprofile's number for it.
    pub(crate) id: u32,
    pub(crate) instances: u32,
    /// Each shader engine has that many instances.
    pub(crate) per_engine: bool,
    /// For each counter, the register that selects its event and the one with its low half.
    pub(crate) counters: &'static [(u32, u32)],
}

impl Block {
    /// The register with the high half of a counter.
    pub(crate) fn high(&self, low: u32) -> u32 {
        if self.name == "SPI" { low - 1 } else { low + 1 }
    }

    pub(crate) fn engines(&self) -> u32 {
        if self.per_engine { crate::topology::SHADER_ENGINES } else { 1 }
    }
}

const fn block(
    name: &'static str,
    id: u32,
    instances: u32,
    per_engine: bool,
    counters: &'static [(u32, u32)],
) -> Block {
    Block { name, id, instances, per_engine, counters }
}

#[rustfmt::skip]
pub(crate) const BLOCKS: [Block; 10] = [
    block("CPC", 0, 1, false, &[(0xd809, 0xd006), (0xd803, 0xd004)]),
    block("CPF", 1, 1, false, &[(0xd807, 0xd00a), (0xd805, 0xd008)]),
    block("GRBM", 3, 1, false, &[(0xd840, 0xd040), (0xd841, 0xd043)]),
    block("SPI", 5, 1, true, &[
        (0xd980, 0xd181), (0xd981, 0xd183), (0xd982, 0xd185),
        (0xd983, 0xd187), (0xd988, 0xd189), (0xd989, 0xd18b),
    ]),
    block("SQ", 6, 1, true, &[
        (0xd9c0, 0xd1c0), (0xd9c1, 0xd1c2), (0xd9c2, 0xd1c4), (0xd9c3, 0xd1c6),
        (0xd9c4, 0xd1c8), (0xd9c5, 0xd1ca), (0xd9c6, 0xd1cc), (0xd9c7, 0xd1ce),
    ]),
    block("TA", 10, 5, true, &[(0xdac0, 0xd2c0), (0xdac2, 0xd2c2)]),
    block("TCA", 11, 32, false, &[(0xdb90, 0xd390), (0xdb92, 0xd392), (0xdb94, 0xd394), (0xdb95, 0xd396)]),
    block("TCC", 12, 32, false, &[(0xdb80, 0xd380), (0xdb82, 0xd382), (0xdb84, 0xd384), (0xdb85, 0xd386)]),
    block("TCP", 13, 5, true, &[(0xdb40, 0xd340), (0xdb42, 0xd342), (0xdb44, 0xd344), (0xdb45, 0xd346)]),
    block("TD", 14, 5, true, &[(0xdb00, 0xd300), (0xdb02, 0xd302)]),
];
