//! Callbacks about code objects and their kernels, and the ids by which dispatches name those.

use crate::abi::code_object::{DEVICE_KERNEL_SYMBOL_REGISTER, LOAD};
use crate::abi::{LoadData, SymbolData, address, callback_kind, phase, sized, storage};
use crate::agents;
use crate::boundary::{intern, lock, this_thread};
use crate::context::{self, Context};
use crate::services::Subject;
use ringtrace::code_objects::{Change, KernelSymbol, LoadedCodeObject};
use ringtrace::{Agent, Kernel};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// The live loads, by id. No lock here is held while a client is called.
static LOADS: Mutex<BTreeMap<u64, Arc<Load>>> = Mutex::new(BTreeMap::new());

/// The SDK has an id for each load of a kernel, and a record of ours names the kernel and its agent.
/// So here, by those two, are the ids of the live loads, oldest first, or else of the last.
static KERNEL_IDS: Mutex<BTreeMap<(u32, u32), KernelIds>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct KernelIds {
    live: Vec<u64>,
    last: u64,
}

struct Load {
    loaded: Arc<LoadedCodeObject>,
    /// That of its first kernel. The others follow.
    first_kernel_id: u64,
    /// By the id of each context that has been told of it: its data for the load and each kernel.
    told: Mutex<BTreeMap<u64, Vec<u64>>>,
}

fn key(kernel: &Kernel, agent: Option<&Agent>) -> (u32, u32) {
    (kernel.id, agent.map_or(0, |agent| agent.id))
}

pub(crate) fn kernel_id(kernel: Option<&Kernel>, agent: Option<&Agent>) -> u64 {
    let all = lock(&KERNEL_IDS);
    let ids = kernel.and_then(|kernel| all.get(&key(kernel, agent)));
    ids.map_or(0, |ids| *ids.live.last().unwrap_or(&ids.last))
}

pub(crate) fn watch() {
    ringtrace::code_objects::watch(|change, executable| {
        for loaded in &executable.code_objects {
            if change == Change::Created { add(loaded) } else { remove(loaded.id) }
        }
    });
}

fn add(loaded: &Arc<LoadedCodeObject>) {
    static NEXT_KERNEL_ID: AtomicU64 = AtomicU64::new(1);
    let first_kernel_id = NEXT_KERNEL_ID.fetch_add(loaded.kernels.len() as u64, Relaxed);
    let load =
        Arc::new(Load { loaded: Arc::clone(loaded), first_kernel_id, told: Mutex::default() });
    lock(&LOADS).insert(loaded.id, Arc::clone(&load));
    for it in context::all().filter(|context| context.is_running()) {
        load.announce(it);
    }
    // Only now, so that no record has an id of which its client has not heard.
    load.change_ids(|ids, id| ids.live.push(id));
}

fn remove(id: u64) {
    let Some(load) = lock(&LOADS).remove(&id) else { return };
    load.change_ids(|ids, id| {
        ids.live.retain(|&live| live != id);
        ids.last = id;
    });
    for context in context::all() {
        load.withdraw(context);
    }
}

fn live_loads() -> Vec<Arc<Load>> {
    lock(&LOADS).values().cloned().collect()
}

/// Tells a context that starts of the loads that it has missed.
pub(crate) fn announce_all(context: &Context) {
    if context.callback_for(callback_kind::CODE_OBJECT).is_some() {
        for load in live_loads().iter() {
            load.announce(context);
        }
    }
}

/// As the SDK does before it finalises a client.
pub(crate) fn unload_all(context: &Context) {
    for load in live_loads().iter().rev() {
        load.withdraw(context);
    }
}

impl Load {
    fn kernels(&self) -> impl Iterator<Item = (&KernelSymbol, u64)> {
        self.loaded.kernels.iter().zip(self.first_kernel_id..)
    }

    fn change_ids(&self, change: impl Fn(&mut KernelIds, u64)) {
        let mut all = lock(&KERNEL_IDS);
        for (symbol, id) in self.kernels() {
            change(all.entry(key(symbol.kernel, self.loaded.agent)).or_default(), id);
        }
    }

    fn announce(&self, context: &Context) {
        let mut user_data = vec![0; 1 + self.loaded.kernels.len()];
        let mut told = lock(&self.told);
        if told.contains_key(&context.id) {
            return;
        }
        told.insert(context.id, user_data.clone());
        drop(told);
        self.tell(context, phase::ENTER, &mut user_data);
        lock(&self.told).entry(context.id).and_modify(|kept| *kept = user_data);
    }

    fn withdraw(&self, context: &Context) {
        let Some(mut user_data) = lock(&self.told).remove(&context.id) else { return };
        self.tell(context, phase::EXIT, &mut user_data);
    }

    /// The code object comes before its kernels at an unload too, so that a client can flush then.
    fn tell(&self, context: &Context, phase: u32, user_data: &mut [u64]) {
        let service = context.callback_for(callback_kind::CODE_OBJECT);
        let Some(service) = service.filter(|_| !context.is_closed()) else { return };
        let subject = Subject { thread: this_thread(), correlation: bytemuck::Zeroable::zeroed() };
        if service.operations.has(LOAD) {
            service.call(subject, (LOAD, phase), self.load_data(), &mut user_data[0]);
        }
        for ((symbol, id), user_data) in self.kernels().zip(&mut user_data[1..]) {
            let data = self.symbol_data(symbol, id);
            service.call(subject, (DEVICE_KERNEL_SYMBOL_REGISTER, phase), data, user_data);
        }
    }

    fn load_data(&self) -> LoadData {
        let loaded = &*self.loaded;
        // Our own copy, which the load keeps, outlasts the program's.
        let copy = loaded.code_object.file.is_none().then(|| loaded.elf().ok()).flatten();
        LoadData {
            code_object_id: loaded.id,
            agent_id: agents::id(loaded.agent),
            hsa_agent: loaded.agent_handle,
            uri: address(intern(&loaded.uri)),
            load_base: loaded.base,
            load_size: loaded.size,
            load_delta: loaded.delta,
            // The runtime maps a file, and so says this of every code object.
            storage_type: storage::MEMORY,
            memory_base: copy.map_or(loaded.elf_address, |copy| address(copy.as_ptr())),
            memory_size: loaded.code_object.bytes,
            ..sized()
        }
    }

    fn symbol_data(&self, symbol: &KernelSymbol, kernel_id: u64) -> SymbolData {
        SymbolData {
            kernel_id,
            code_object_id: self.loaded.id,
            kernel_name: address(intern(&format!("{}.kd", symbol.kernel.name))),
            kernel_object: symbol.kernel_object,
            kernarg_segment_size: symbol.kernel.kernarg_bytes,
            kernarg_segment_alignment: symbol.kernarg_alignment,
            group_segment_size: symbol.lds_bytes,
            private_segment_size: symbol.scratch_bytes,
            sgpr_count: symbol.kernel.sgprs,
            arch_vgpr_count: symbol.kernel.vgprs,
            accum_vgpr_count: symbol.kernel.accum_vgprs,
            kernel_code_entry_byte_offset: symbol.entry_offset,
            kernel_address: symbol.kernel_object.wrapping_add_signed(symbol.entry_offset),
            ..sized()
        }
    }
}
