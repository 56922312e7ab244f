//! From a dispatch to the load that held its kernel, even after the unload.

use super::{Change, KernelSymbol, LoadedCodeObject, Watcher, watch};
use crate::{Agent, Dispatch, clock};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Keeps every load from now on, and those that are live now. A dispatch's record may arrive after
/// the program has unloaded its module, when the registry no longer has it.
///
/// ```
/// use ringtrace::code_objects::History;
/// use ringtrace::{Buffer, BufferOptions, View};
///
/// let history = History::new();
/// Buffer::new(BufferOptions::default(), move |batch| {
///     for record in batch.records() {
///         let View::Dispatch(kernel) = record.view() else { continue };
///         for (loaded, symbol) in history.loads_of(&kernel) {
///             eprintln!("{} is at {:#x} in {}", kernel.name, symbol.kernel_object, loaded.uri);
///         }
///     }
/// })?;
/// # Ok::<(), ringtrace::Error>(())
/// ```
#[derive(Debug)]
pub struct History {
    loads: Arc<Mutex<Loads>>,
    watcher: Watcher,
}

/// By the ids of a kernel and of its agent, oldest first.
type Loads = HashMap<(u32, u32), Vec<Load>>;

#[derive(Debug)]
struct Load {
    loaded: Arc<LoadedCodeObject>,
    symbol: KernelSymbol,
    /// When we learnt of it.
    seen_ns: u64,
    /// `u64::MAX` while it is loaded.
    unloaded_ns: u64,
}

fn key(kernel: u32, agent: Option<&Agent>) -> (u32, u32) {
    (kernel, agent.map_or(0, |agent| agent.id))
}

fn lock(loads: &Mutex<Loads>) -> MutexGuard<'_, Loads> {
    loads.lock().unwrap_or_else(PoisonError::into_inner)
}

fn note(loads: &mut Loads, change: Change, loaded: &Arc<LoadedCodeObject>) {
    let now_ns = clock::boottime_ns();
    for &symbol in &loaded.kernels {
        let list = loads.entry(key(symbol.kernel.id, loaded.agent)).or_default();
        if change == Change::Created {
            list.push(Load {
                loaded: Arc::clone(loaded),
                symbol,
                seen_ns: now_ns,
                unloaded_ns: u64::MAX,
            });
        } else if let Some(load) = list.iter_mut().rfind(|load| load.loaded.id == loaded.id) {
            load.unloaded_ns = now_ns;
        }
    }
}

impl History {
    /// Starts keeping loads. Make it before you start the context whose dispatches it is for.
    #[must_use]
    #[allow(clippy::new_without_default, reason = "it adds a watcher")]
    pub fn new() -> Self {
        let loads = Arc::<Mutex<Loads>>::default();
        let filled = Arc::clone(&loads);
        let watcher = watch(move |change, executable| {
            for loaded in &executable.code_objects {
                note(&mut lock(&filled), change, loaded);
            }
        });
        Self { loads, watcher }
    }

    /// The load that held a live buffer's kernel at its launch, which has the [ELF], and the
    /// symbol, which has the kernel object. There are several only if the same bytes were loaded
    /// twice on that GPU then, since the record does not say which was launched.
    ///
    /// [ELF]: LoadedCodeObject::elf
    pub fn loads_of(&self, dispatch: &Dispatch<'_>) -> Vec<(Arc<LoadedCodeObject>, KernelSymbol)> {
        let loads = lock(&self.loads);
        let Some(list) =
            dispatch.kernel.and_then(|kernel| loads.get(&key(kernel.id, dispatch.agent)))
        else {
            return Vec::new();
        };
        let was_live =
            |load: &&Load| (load.seen_ns..=load.unloaded_ns).contains(&dispatch.submitted_ns);
        list.iter().filter(was_live).map(|load| (Arc::clone(&load.loaded), load.symbol)).collect()
    }

    /// Frees the loads that were unloaded before this time of [`clock::boottime_ns`]. Take the
    /// time, flush, and then call this, or a program that keeps loading modules fills its memory.
    pub fn forget_unloaded(&self, before_ns: u64) {
        lock(&self.loads).retain(|_, list| {
            list.retain(|load| load.unloaded_ns >= before_ns);
            !list.is_empty()
        });
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.watcher.remove();
    }
}
