//! What a kernel does. No GPU instruction is ever executed: the runtimes' own copy and fill kernels
//! and our gate kernel are recognised and acted out, and any other kernel only takes time.

mod builtin;
mod names;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::address_space::{AddressSpace, Fault};
use crate::clock::TICK_NS;
use crate::hsa::Dispatch;
use crate::ledger::Ledger;
use crate::memory::PAGE_BYTES;
use crate::settings::Settings;
use crate::transfer::Transfer;
use builtin::Builtin;

/// What a kernel has left to do when its time is up.
pub(crate) enum Work {
    Nothing,
    Transfer(Transfer),
    Store {
        to: Word,
        value: u64,
    },
    /// Runs until `test(word, value, mask)` holds.
    Wait {
        on: Word,
        test: fn(u64, u64, u64) -> bool,
        value: u64,
        mask: u64,
    },
    /// Runs while the word is 0. Any other value but 1 is an address, to which it then stores 1.
    Gate(Word),
}

impl Work {
    /// Does the work, or returns false if the kernel is still waiting.
    pub(crate) fn try_finish(&self, space: AddressSpace) -> Result<bool, Fault> {
        let space = space.to_reach("a kernel's data");
        match *self {
            Self::Nothing => {}
            Self::Transfer(ref transfer) => transfer.run(space)?,
            Self::Store { to, value } => to.store(space, value)?,
            Self::Wait { on, test, value, mask } => return Ok(test(on.load(space)?, value, mask)),
            Self::Gate(gate) => match gate.load(space)? {
                0 => return Ok(false),
                1 => {}
                address => Word::Wide(address).store(space, 1)?,
            },
        }
        Ok(true)
    }
}

/// The address of a 32-bit or 64-bit word, through which a kernel and the host signal each other.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    Narrow(u64),
    Wide(u64),
}

impl Word {
    /// Acquire: pairs with the host's release.
    fn load(self, space: AddressSpace) -> Result<u64, Fault> {
        Ok(match self {
            Self::Narrow(address) => space.shared::<AtomicU32>(address)?.load(Acquire).into(),
            Self::Wide(address) => space.shared::<AtomicU64>(address)?.load(Acquire),
        })
    }

    /// Release: pairs with the host's acquire.
    fn store(self, space: AddressSpace, value: u64) -> Result<(), Fault> {
        match self {
            Self::Narrow(address) => {
                space.shared::<AtomicU32>(address)?.store(value as u32, Release)
            }
            Self::Wide(address) => space.shared::<AtomicU64>(address)?.store(value, Release),
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Known {
    /// As the ledger refers to it.
    name: u32,
    builtin: Option<Builtin>,
}

pub(crate) struct Kernels {
    settings: &'static Settings,
    /// By the address of the kernel's descriptor.
    known: BTreeMap<u64, Known>,
}

impl Kernels {
    pub(crate) fn new(settings: &'static Settings) -> Self {
        Self { settings, known: BTreeMap::new() }
    }

    /// New code may now lie where old code did.
    pub(crate) fn forget(&mut self) {
        self.known.clear();
    }

    /// In ticks: at least one, and at most about a year.
    pub(crate) fn duration(&self, dispatch: &Dispatch) -> u64 {
        let for_grid = self.settings.workgroup_ns.saturating_mul(dispatch.workgroups());
        self.settings.kernel_ns.saturating_add(for_grid).div_ceil(TICK_NS).clamp(1, 1 << 52)
    }

    /// A kernel's name in the ledger, and its work.
    pub(crate) fn decode(
        &mut self,
        dispatch: &Dispatch,
        space: AddressSpace,
        ledger: &mut Ledger,
    ) -> Result<(u32, Work), Fault> {
        let object = dispatch.kernel_object;
        let (buffer, offset) = space.to_reach("a kernel's code").buffer(object)?;
        let known = *self.known.entry(object).or_insert_with(|| {
            let name = names::find(space, object - offset, object);
            // ROCr's own kernels have no symbols, and each starts a page of host memory.
            let from_rocr = buffer.home.is_none() && object.is_multiple_of(PAGE_BYTES);
            match name {
                Some(name) => Known { builtin: Builtin::named(&name), name: ledger.name(&name) },
                None => Known { builtin: from_rocr.then_some(Builtin::Rocr), name: 0 },
            }
        });
        let arguments = space.to_reach("a kernel's arguments");
        if dispatch.kernarg != 0 {
            arguments.buffer(dispatch.kernarg)?;
        }
        let work =
            known.builtin.map_or(Ok(Work::Nothing), |builtin| builtin.work(dispatch, arguments))?;
        Ok((known.name, work))
    }
}
