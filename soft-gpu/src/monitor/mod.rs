//! A GPU's performance monitor, and the part of the PM4 command language that drives it. Commands
//! and registers that are not about counters or thread trace are passed over.

mod counters;
pub(crate) mod lock;
pub(crate) mod registers;
mod trace;

use crate::address_space::{AddressSpace, Fault};
use crate::complain;
use crate::hsa::{Dispatch, Packet};
use crate::topology::SHADER_ENGINES;
use counters::Counters;
use registers::*;
use trace::Trace;

const WAVE_SIZE: u64 = 64;

/// What kernels have done.
#[derive(Clone, Copy, Default)]
struct Activity {
    workgroups: u64,
    waves: u64,
    cycles: u64,
}

/// The instance and the shader engine that registers refer to. None is all.
#[derive(Clone, Copy, Default)]
struct Index {
    instance: Option<u32>,
    engine: Option<u32>,
}

/// What one of `parts` gets when `total` is dealt out in turn.
fn share(total: u64, part: u32, parts: u32) -> u64 {
    let part = u64::from(part);
    let parts = u64::from(parts);
    if part < parts { total / parts + u64::from(part < total % parts) } else { 0 }
}

#[derive(Default)]
pub(crate) struct Monitor {
    index: Index,
    counters: Counters,
    traces: [Trace; SHADER_ENGINES as usize],
}

impl Monitor {
    /// Notes a kernel of `ns` nanoseconds. It is counted only if its queue has been enabled.
    pub(crate) fn observe(
        &mut self,
        kernel: &Dispatch,
        ns: u64,
        queue_enabled: bool,
        space: AddressSpace,
    ) -> Result<(), Fault> {
        let items: u64 = kernel.workgroup.iter().map(|&length| u64::from(length)).product();
        let workgroups = kernel.workgroups();
        let waves = workgroups.saturating_mul(items.div_ceil(WAVE_SIZE));
        if queue_enabled {
            self.counters.count(Activity { workgroups, waves, cycles: ns });
        }
        (0..).zip(&mut self.traces).try_for_each(|(engine, trace)| {
            trace.run_waves(share(waves, engine, SHADER_ENGINES), kernel.kernel_object, space)
        })
    }

    /// Runs the commands that a vendor packet points to.
    pub(crate) fn run(
        &mut self,
        packet: &Packet,
        queue_enabled: &mut bool,
        space: AddressSpace,
    ) -> Result<(), Fault> {
        let address = packet.body[0] & 0xffff_ffff_fffc;
        let words = packet.body[1] & 0xf_ffff;
        if words == 0 {
            return Ok(());
        }
        let commands = space.to_reach("a command buffer");
        if !commands.buffer(address)?.0.executable {
            complain(format!(
                "the command buffer at {address:#x} is not executable: it is skipped"
            ));
            return Ok(());
        }
        let bytes = commands.read_bytes(address, 4 * words)?;
        let words: Vec<u32> = bytes.chunks_exact(4).map(bytemuck::pod_read_unaligned).collect();
        let mut rest = &words[..];
        while let [header, after @ ..] = rest {
            let Some((body, next)) = after.split_at_checked((header >> 16 & 0x3fff) as usize + 1)
            else {
                break;
            };
            match (header >> 8 & 0xff, body) {
                // A start sets this too. Only a buffer that does nothing else is the enabling one.
                (SET_SH_REG, &[offset, value])
                    if offset == COUNT_ENABLE - SH_BASE && words.len() == 3 =>
                {
                    *queue_enabled = value & 1 != 0;
                }
                (SET_UCONFIG_REG, &[offset, value]) => {
                    self.write(UCONFIG_BASE + (offset & 0xffff), value, space)?;
                }
                (COPY_DATA, &[control, source, _, low, high])
                    if matches!(control & 0xf, 0 | PERF_REGISTER)
                        && control >> 8 & 0xf == MEMORY =>
                {
                    let to = u64::from(high) << 32 | u64::from(low);
                    let value = self.read(source).to_le_bytes();
                    space.to_reach("a counter's result").fill(to, 4, &value)?;
                }
                _ => {}
            }
            rest = next;
        }
        Ok(())
    }

    fn write(&mut self, register: u32, value: u32, space: AddressSpace) -> Result<(), Fault> {
        if register == INDEX {
            self.index.instance = (value & EVERY_INSTANCE == 0).then_some(value & 0xff);
            self.index.engine = (value & EVERY_ENGINE == 0).then_some(value >> 16 & 0xff);
        }
        self.counters.write(register, value, self.index);
        let chosen = |engine: &u32| self.index.engine.is_none_or(|chosen| chosen == *engine);
        let mut traces = (0..).zip(&mut self.traces).filter(|(engine, _)| chosen(engine));
        traces.try_for_each(|(_, trace)| trace.write(register, value, space))
    }

    fn read(&self, register: u32) -> u32 {
        let trace = self.traces.get(self.index.engine.unwrap_or(0) as usize);
        let of_trace = || trace?.read(register);
        self.counters.read(register, self.index).or_else(of_trace).unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aqlprofile::Commands;
    use crate::kfd::AllocMemory;
    use crate::memory::{EXECUTABLE, Memory, USER_MEMORY};
    use bytemuck::Zeroable;

    /// What the first engine counts of a kernel with 10 waves.
    fn waves_counted(send_enabler: bool, flags: u32) -> u32 {
        const ADDRESS: u64 = 0x10_0000;
        let mut page = vec![0u32; 1024];
        let page = page.as_mut_ptr();
        // SAFETY: it consists of integers.
        let mut request: AllocMemory = unsafe { std::mem::zeroed() };
        request.address = ADDRESS;
        request.bytes = 4096;
        request.flags = USER_MEMORY | flags;
        request.mmap_offset = page as u64;
        let mut memory = Memory::new();
        memory.allocate(&std::fs::File::open("/dev/null").unwrap(), 0, &mut request).unwrap();
        memory.set_mapped(ADDRESS, 0, true).unwrap();
        let space = AddressSpace::new(&memory, 0);

        let mut monitor = Monitor::default();
        let mut enabled = false;
        let run = |monitor: &mut Monitor, enabled: &mut bool, commands: &mut Commands| {
            let bytes = bytemuck::cast_slice(&commands.0);
            space.fill(ADDRESS, bytes.len() as u64, bytes).ok().unwrap();
            monitor.run(&bytemuck::cast(commands.packet(ADDRESS)), enabled, space).ok().unwrap();
        };
        if send_enabler {
            run(&mut monitor, &mut enabled, Commands::default().enable());
        }
        let mut start = Commands::default();
        start.set(0xd9c0, 4).enable().set(MONITOR_CONTROL, START);
        run(&mut monitor, &mut enabled, &mut start);
        let mut kernel = Dispatch::zeroed();
        kernel.grid = [640, 1, 1];
        kernel.workgroup = [128, 1, 1];
        monitor.observe(&kernel, 1, enabled, space).ok().unwrap();
        run(&mut monitor, &mut enabled, Commands::default().copy(0xd1c0, ADDRESS + 2048));
        space.read(ADDRESS + 2048).ok().unwrap()
    }

    #[test]
    fn nothing_is_counted_without_the_enabler_or_from_a_buffer_that_is_not_executable() {
        assert_eq!(waves_counted(true, EXECUTABLE), 5);
        assert_eq!(waves_counted(false, EXECUTABLE), 0);
        assert_eq!(waves_counted(true, 0), 0);
    }
}
