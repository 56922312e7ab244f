//! Transfers in HIP graphs. RCCL is called only while a graph is captured, and each replay repeats
//! the transfers without it. So we follow them from the graph to its executables, and number and
//! record them at each launch.

use super::transfer::Transfer;
use crate::linker;
use crate::process::lock;
use ringtrace_aql::abi::Ptr;
use ringtrace_core::{KeepErrno, catch_panic, origin, run_untraced};
use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock};

/// What a HIP function does to graphs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    BeginCapture,
    EndCapture,
    /// It stores a graph or an executable through its first argument, made from its second.
    Copy,
    /// Its first argument, an executable, becomes like its second.
    Update,
    /// Its second argument gets a copy of its fifth.
    AddChild,
    Destroy,
    Launch,
}

impl Step {
    pub(crate) const fn of(function: &str) -> Option<Self> {
        Some(match function.as_bytes() {
            b"hipStreamBeginCapture" | b"hipStreamBeginCapture_spt" => Self::BeginCapture,
            b"hipStreamBeginCaptureToGraph" => Self::BeginCapture,
            b"hipStreamEndCapture" | b"hipStreamEndCapture_spt" => Self::EndCapture,
            b"hipGraphInstantiate" | b"hipGraphInstantiateWithFlags" => Self::Copy,
            b"hipGraphInstantiateWithParams" | b"hipGraphClone" => Self::Copy,
            b"hipGraphExecUpdate" => Self::Update,
            b"hipGraphAddChildGraphNode" => Self::AddChild,
            b"hipGraphDestroy" | b"hipGraphExecDestroy" => Self::Destroy,
            b"hipGraphLaunch" | b"hipGraphLaunch_spt" => Self::Launch,
            _ => return None,
        })
    }
}

/// The transfers of a graph, in the order of their capture.
#[derive(Clone, Default)]
struct Plan {
    /// Those of one communicator that one call launches share a kernel.
    kernels: Vec<Vec<Transfer>>,
    /// It joins the transfers of several graphs, and nothing shows in which order those run.
    is_joined: bool,
}

/// By the handle of a graph or of an executable.
static PLANS: Mutex<BTreeMap<u64, Arc<Plan>>> = Mutex::new(BTreeMap::new());

// These two spare the usual call a lock. A thread that needs a change to either has been handed
// the stream or the graph by the program, which orders them.
static CAPTURES: AtomicU32 = AtomicU32::new(0);
static ANY_PLAN: AtomicBool = AtomicBool::new(false);

/// The graph that is capturing the work of a `hipStream_t`.
#[inline(always)]
pub(super) fn capturing(stream: u64) -> Option<u64> {
    // The null stream, which is also 1, cannot be captured.
    if CAPTURES.load(Relaxed) == 0 || stream <= 1 { None } else { ask_hip(stream) }
}

#[cold]
fn ask_hip(stream: u64) -> Option<u64> {
    type Query = unsafe extern "C" fn(u64, *mut i32, *mut u64, *mut u64, Ptr, Ptr) -> i32;
    const ACTIVE: i32 = 1;
    static QUERY: OnceLock<Option<Query>> = OnceLock::new();
    let (mut status, mut id, mut graph) = (0, 0, 0);
    let _ = run_untraced(|| {
        // Found outside the lock, since the search takes one of the dynamic loader's.
        let query = QUERY.get().copied().unwrap_or_else(|| {
            let found = linker::symbol_in(b"libamdhip64", c"hipStreamGetCaptureInfo_v2");
            // SAFETY: that is the function's type.
            *QUERY.get_or_init(|| found.map(|it| unsafe { std::mem::transmute::<Ptr, Query>(it) }))
        });
        if let Some(query) = query {
            // SAFETY: RCCL is about to ask the same of this stream. The last two are optional.
            unsafe {
                query(stream, &mut status, &mut id, &mut graph, ptr::null_mut(), ptr::null_mut())
            };
        }
    });
    (status == ACTIVE).then_some(graph)
}

/// Adds the transfers that one call has put into graphs. Those with no graph are passed over.
pub(super) fn capture(transfers: &[(Transfer, Option<u64>)]) {
    if transfers.iter().all(|(_, graph)| graph.is_none()) {
        return;
    }
    let _errno = KeepErrno::save();
    catch_panic(|| {
        let mut plans = lock(&PLANS);
        let mut kernel_of = BTreeMap::new();
        for &(transfer, graph) in transfers {
            let Some(graph) = graph else { continue };
            let kernels = &mut Arc::make_mut(plans.entry(graph).or_default()).kernels;
            let key = (graph, ptr::from_ref(transfer.communicator));
            let kernel = *kernel_of.entry(key).or_insert(kernels.len());
            if kernel == kernels.len() {
                kernels.push(Vec::new());
            }
            kernels[kernel].push(transfer);
        }
        ANY_PLAN.store(true, Relaxed);
    });
}

/// For the start of a HIP call, once the thread's scope is that of its work.
pub(crate) fn before(step: Step, arguments: &[u64]) {
    let Some(handle) = arguments.first().filter(|_| ANY_PLAN.load(Relaxed)) else { return };
    let _errno = KeepErrno::save();
    catch_panic(|| match step {
        Step::Destroy => drop(lock(&PLANS).remove(handle)),
        Step::Launch => {
            let plan = lock(&PLANS).get(handle).cloned();
            if let Some(plan) = plan {
                plan.replay();
            }
        }
        _ => {}
    });
}

/// For the end of one. `result` is `None` where HIP does not show it.
///
/// # Safety
/// `arguments` are none, or those of a call that has not yet returned to the program.
pub(crate) unsafe fn after(step: Step, arguments: &[u64], result: Option<i64>) {
    let has_failed = result.is_some_and(|result| result != 0);
    match step {
        Step::BeginCapture if !has_failed => _ = CAPTURES.fetch_add(1, Relaxed),
        Step::EndCapture => _ = CAPTURES.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1)),
        Step::Copy | Step::Update | Step::AddChild if !has_failed && ANY_PLAN.load(Relaxed) => {
            let _errno = KeepErrno::save();
            catch_panic(|| match (step, arguments) {
                (Step::Copy, &[result @ (1..), graph, ..]) => {
                    let result = ptr::with_exposed_provenance::<u64>(result as usize);
                    // SAFETY: it is the program's variable for the new handle.
                    copy(graph, unsafe { result.read() });
                }
                (Step::Update, &[executable, graph, ..]) => copy(graph, executable),
                (Step::AddChild, &[_, parent, _, _, child]) => add_child(parent, child),
                _ => {}
            });
        }
        _ => {}
    }
}

fn copy(from: u64, to: u64) {
    let mut plans = lock(&PLANS);
    match plans.get(&from).cloned() {
        Some(plan) => plans.insert(to, plan),
        None => plans.remove(&to),
    };
}

fn add_child(parent: u64, child: u64) {
    let mut plans = lock(&PLANS);
    if let Some(child) = plans.get(&child).cloned() {
        let parent = Arc::make_mut(plans.entry(parent).or_default());
        parent.is_joined = child.is_joined || !parent.kernels.is_empty();
        parent.kernels.extend_from_slice(&child.kernels);
    }
}

impl Plan {
    fn replay(&self) {
        let is_ordered = self.is_ordered();
        let mut launcher = None;
        let mut kernels = 0;
        for transfers in &self.kernels {
            // A communicator of one rank only copies.
            let has_kernel = transfers[0].communicator.member().comm_size > 1;
            kernels += u32::from(has_kernel);
            let kernel = if has_kernel && is_ordered { kernels } else { 0 };
            for transfer in transfers {
                transfer.launch(kernel, || *launcher.get_or_insert_with(origin));
            }
        }
    }

    /// Whether the kernels must run in the order of their capture, as on one stream or one
    /// communicator.
    fn is_ordered(&self) -> bool {
        let pairs = || self.kernels.windows(2).map(|pair| (&pair[0][0], &pair[1][0]));
        !self.is_joined
            && (pairs().all(|(a, b)| a.stream == b.stream)
                || pairs().all(|(a, b)| ptr::eq(a.communicator, b.communicator)))
    }
}
