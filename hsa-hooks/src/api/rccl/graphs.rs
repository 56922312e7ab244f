//! Transfers in HIP graphs. RCCL is called only while a graph is captured, and each replay repeats
//! the transfers without it. So we follow them from the graph to its executables, and number and
//! record them at each launch.

use super::transfer::Transfer;
use crate::linker;
use crate::process::lock;
use ringtrace_aql::abi::Ptr;
use ringtrace_core::{KeepErrno, catch_panic, origin, run_untraced};
use std::collections::{BTreeMap, BTreeSet};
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

struct Graphs {
    /// By the handle of a graph or of an executable.
    plans: BTreeMap<u64, Arc<Plan>>,
    /// The graphs with a plan whose capture has not been seen to succeed.
    unfinished: BTreeSet<u64>,
}

static GRAPHS: Mutex<Graphs> =
    Mutex::new(Graphs { plans: BTreeMap::new(), unfinished: BTreeSet::new() });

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

/// `hipStreamGetCaptureInfo_v2`.
type Query = unsafe extern "C" fn(u64, *mut i32, *mut u64, *mut u64, Ptr, Ptr) -> i32;

fn find_query() -> Option<Query> {
    static QUERY: OnceLock<Option<Query>> = OnceLock::new();
    if let Some(&known) = QUERY.get() {
        return known;
    }
    // Found outside the cell's lock, since the search takes one of the dynamic loader's.
    let found = linker::symbol_in(b"libamdhip64", c"hipStreamGetCaptureInfo_v2");
    // SAFETY: that is the function's type.
    *QUERY.get_or_init(|| found.map(|it| unsafe { std::mem::transmute::<Ptr, Query>(it) }))
}

#[cold]
fn ask_hip(stream: u64) -> Option<u64> {
    const ACTIVE: i32 = 1;
    let (mut status, mut id, mut graph) = (0, 0, 0);
    let _ = run_untraced(|| {
        if let Some(query) = find_query() {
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
        let Graphs { plans, unfinished } = &mut *lock(&GRAPHS);
        let mut kernel_of = BTreeMap::new();
        for &(transfer, graph) in transfers {
            let Some(graph) = graph else { continue };
            unfinished.insert(graph);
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
    if !ANY_PLAN.load(Relaxed) {
        return;
    }
    let Some(handle) = arguments.first() else { return };
    let _errno = KeepErrno::save();
    catch_panic(|| match step {
        Step::Destroy => drop(lock(&GRAPHS).plans.remove(handle)),
        Step::Launch => {
            let plan = lock(&GRAPHS).plans.get(handle).cloned();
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
    if step == Step::BeginCapture && !has_failed {
        CAPTURES.fetch_add(1, Relaxed);
    }
    if !ANY_PLAN.load(Relaxed) {
        if step == Step::EndCapture {
            count_capture_out();
        }
        return;
    }
    let handle_at = |variable: u64| match variable {
        0 => 0,
        // SAFETY: each use below is of the program's variable for the call's result.
        _ => unsafe { ptr::with_exposed_provenance::<u64>(variable as usize).read() },
    };
    let _errno = KeepErrno::save();
    catch_panic(|| match (step, arguments) {
        (Step::EndCapture, &[_, result]) if !has_failed => end_capture(handle_at(result)),
        (Step::EndCapture, _) => end_capture(0),
        _ if has_failed => {}
        (Step::Copy, &[result @ (1..), graph, ..]) => copy(graph, handle_at(result)),
        (Step::Update, &[executable, graph, ..]) => copy(graph, executable),
        (Step::AddChild, &[_, parent, _, _, child]) => add_child(parent, child),
        _ => {}
    });
}

/// Returns whether other captures are still under way.
fn count_capture_out() -> bool {
    CAPTURES.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_ok_and(|old| old > 1)
}

/// `graph` is the capture's result, or 0 if it has failed. HIP then frees the graph without naming
/// it, and a later one gets its address. So once no capture is under way, the plans of all that did
/// not succeed are dropped.
fn end_capture(graph: u64) {
    let Graphs { plans, unfinished } = &mut *lock(&GRAPHS);
    unfinished.remove(&graph);
    if !count_capture_out() {
        for failed in std::mem::take(unfinished) {
            plans.remove(&failed);
        }
    }
}

fn copy(from: u64, to: u64) {
    let plans = &mut lock(&GRAPHS).plans;
    match plans.get(&from).cloned() {
        Some(plan) => plans.insert(to, plan),
        None => plans.remove(&to),
    };
}

fn add_child(parent: u64, child: u64) {
    let plans = &mut lock(&GRAPHS).plans;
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
