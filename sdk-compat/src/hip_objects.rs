//! Callbacks about HIP's streams and executable graphs: as one is created, around each call that
//! uses it, and as it is destroyed. They follow from the HIP calls' own callbacks.

use crate::abi::{Correlation, StreamData, callback_kind, hip_graph, hip_stream, phase, sized};
use crate::boundary::lock;
use crate::context::{self, Context};
use crate::services::{CallbackService, Subject};
use ringtrace::{Call, Error, Kind, OperationInfo, Phase};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError, RwLock};

/// `hipStreamLegacy` and `hipStreamPerThread`.
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;

static STREAM_IDS: Ids = Ids::new();
static GRAPH_IDS: Ids = Ids::new();

/// The latest calls that used an object, by [`Object`] and by the low bits of their correlation ids.
static RECENT_USES: [[Mutex<Use>; RECENT_CALLS]; 2] =
    [const { [const { Mutex::new(Use { correlation: 0, handle: 0, id: 0 }) }; RECENT_CALLS] }; 2];
/// A whole queue of 16,384 packets can wait behind one unwritten slot, and a launch takes 3 ids.
const RECENT_CALLS: usize = 1 << 16;

thread_local! {
    /// By [`Object`], the correlation id of the call whose `Use` callbacks this thread is between,
    /// or 0.
    static CURRENT_USES: [Cell<u64>; 2] = const { [Cell::new(0), Cell::new(0)] };
}

#[derive(Clone, Copy)]
struct Use {
    correlation: u64,
    handle: u64,
    id: u64,
}

/// Runs `request`, which asks a client about the work of the call `correlation`, between the
/// callbacks of that call's stream and graph.
///
/// Clients keep the stream in a thread-local stack. But streams share HSA queues, so a packet may be
/// seen first by another thread that rings the doorbell. The callbacks are then repeated on that one.
pub(crate) fn inside_callbacks<R>(thread: u64, correlation: u64, request: impl FnOnce() -> R) -> R {
    let mut entered = Vec::new();
    for object in [Object::Stream, Object::Graph] {
        let Some(used) = object.use_to_repeat(correlation) else { continue };
        for context in context::all().filter(|context| context.is_running()) {
            let Some(service) = context.callback_for(object.kind()) else { continue };
            let notify = move |phase, user_data: &mut u64| {
                let subject = object.subject(context, thread, (correlation, 0));
                let data = StreamData { stream_id: used.id, stream_value: used.handle, ..sized() };
                service.call(subject, (Action::Use as u32, phase), data, user_data);
            };
            let mut user_data = 0;
            notify(phase::ENTER, &mut user_data);
            entered.push((notify, user_data));
        }
    }
    let answer = request();
    for (notify, mut user_data) in entered.into_iter().rev() {
        notify(phase::EXIT, &mut user_data);
    }
    answer
}

#[derive(Clone, Copy)]
pub(crate) enum Object {
    Stream,
    Graph,
}

/// What a call does to its object. The SDK gives both objects' operations these numbers.
#[derive(Clone, Copy)]
#[repr(u32)]
enum Action {
    /// The argument points to where the new handle is put.
    Create = hip_stream::CREATE,
    Destroy = hip_stream::DESTROY,
    Use = hip_stream::SET,
}

impl Object {
    pub(crate) fn kind(self) -> u32 {
        match self {
            Self::Stream => callback_kind::HIP_STREAM,
            Self::Graph => hip_graph::KIND,
        }
    }

    /// What a function does to such an object, and which of its arguments that is.
    fn action_of(self, function: &OperationInfo) -> Option<(Action, usize)> {
        let name = function.name.as_str();
        match self {
            Self::Stream if name.contains("StreamCreate") => Some((Action::Create, 0)),
            Self::Stream if name == "hipStreamDestroy" => Some((Action::Destroy, 0)),
            // The compiler's calls only pass a stream on to the launch.
            Self::Stream if name.starts_with("__") => None,
            Self::Stream => {
                let is_stream = |argument: &&str| matches!(*argument, "stream" | "hStream");
                Some((Action::Use, function.arguments.iter().position(is_stream)?))
            }
            Self::Graph if name.starts_with("hipGraphInstantiate") => Some((Action::Create, 0)),
            Self::Graph if name == "hipGraphExecDestroy" => Some((Action::Destroy, 0)),
            Self::Graph if name.starts_with("hipGraphLaunch") => Some((Action::Use, 0)),
            Self::Graph => None,
        }
    }

    fn ids(self) -> &'static Ids {
        match self {
            Self::Stream => &STREAM_IDS,
            Self::Graph => &GRAPH_IDS,
        }
    }

    fn recent_use(self, correlation: u64) -> &'static Mutex<Use> {
        &RECENT_USES[self as usize][correlation as usize % RECENT_CALLS]
    }

    fn set_current_use(self, correlation: u64) {
        CURRENT_USES.with(|uses| uses[self as usize].set(correlation));
    }

    /// `None` if this thread's own callbacks already say what the call `correlation` used.
    fn use_to_repeat(self, correlation: u64) -> Option<Use> {
        let current = CURRENT_USES.with(|uses| uses[self as usize].get());
        if current == correlation {
            return None;
        }
        let used = *lock(self.recent_use(correlation));
        if correlation != 0 && used.correlation == correlation {
            return Some(used);
        }
        // That call used none, so its work must not get this thread's.
        (current != 0).then_some(Use { correlation, handle: 0, id: 0 })
    }

    /// `call` has the correlation ids of the call and of its parent.
    fn subject(self, context: &Context, thread: u64, call: (u64, u64)) -> Subject {
        // As in the SDK, only a graph's callbacks have their call's id.
        let (internal, ancestor) = match self {
            Self::Stream => (0, 0),
            Self::Graph => call,
        };
        let external = context.external.pushed(thread);
        Subject { thread, correlation: Correlation { internal, external, ancestor } }
    }

    /// The default stream's is 0.
    fn id_of(self, handle: u64) -> u64 {
        thread_local!(static OWN_STREAM: Cell<u64> = const { Cell::new(0) });
        match (self, handle) {
            (_, 0) | (Self::Stream, LEGACY) => 0,
            (Self::Stream, PER_THREAD) => {
                if OWN_STREAM.get() == 0 {
                    OWN_STREAM.set(STREAM_IDS.next());
                }
                OWN_STREAM.get()
            }
            _ => self.ids().find(handle),
        }
    }

    /// Has `part` make these callbacks for `context`.
    pub(crate) fn follow(
        self,
        context: &'static Context,
        service: &'static CallbackService,
        part: ringtrace::Context,
    ) -> Result<(), Error> {
        let functions =
            &ringtrace::catalog().kind(Kind::HIP_API).ok_or(Error::KindNotFound)?.operations;
        let actions: Vec<_> = functions.iter().map(|function| self.action_of(function)).collect();
        let operations = (0..actions.len() as u16).filter(|&at| actions[usize::from(at)].is_some());
        part.on_operations(Kind::HIP_API, &operations.collect::<Vec<_>>(), move |call| {
            // HIP's own callbacks show some functions without their arguments.
            if let Some((action, index)) = actions[usize::from(call.operation)]
                && let Some(&argument) = call.arguments.get(index)
            {
                self.on_call(context, service, action, argument, call);
            }
        })
    }

    fn on_call(
        self,
        context: &Context,
        service: &CallbackService,
        action: Action,
        argument: u64,
        call: &mut Call<'_>,
    ) {
        let has_failed = call.result.is_some_and(|result| result != 0);
        let (handle, id, phase) = match (action, call.phase) {
            (Action::Use, Phase::Enter) => {
                let correlation = call.correlation;
                let id = self.id_of(argument);
                *lock(self.recent_use(correlation)) = Use { correlation, handle: argument, id };
                self.set_current_use(correlation);
                (argument, id, phase::ENTER)
            }
            (Action::Use, Phase::Exit) => {
                self.set_current_use(0);
                (argument, self.id_of(argument), phase::EXIT)
            }
            (Action::Destroy, Phase::Enter) => {
                // By the exit, another thread's new object may have the same handle.
                call.user_data = self.id_of(argument);
                return;
            }
            (Action::Create, Phase::Enter) => return,
            (_, Phase::Exit) if has_failed || argument == 0 => return,
            (Action::Destroy, Phase::Exit) => {
                (argument, std::mem::take(&mut call.user_data), phase::NONE)
            }
            (Action::Create, Phase::Exit) => {
                // SAFETY: the argument is not null, and points to the program's variable for the
                // handle, which lasts until the call returns.
                let handle =
                    unsafe { std::ptr::with_exposed_provenance::<u64>(argument as usize).read() };
                if handle == 0 {
                    return;
                }
                (handle, self.ids().create(handle, call.correlation), phase::NONE)
            }
        };
        let subject = self.subject(context, call.thread.into(), (call.correlation, call.parent));
        let data = StreamData { stream_id: id, stream_value: handle, ..sized() };
        service.call(subject, (action as u32, phase), data, &mut call.user_data);
    }
}

/// Numbers from 1, which all contexts share. A destroyed object's entry stays until HIP uses its
/// handle again.
struct Ids {
    by_handle: RwLock<BTreeMap<u64, Entry>>,
    last: AtomicU64,
}

struct Entry {
    id: u64,
    /// The correlation id of the call that created the object, or 0 if no context saw that.
    created_by: u64,
}

impl Ids {
    const fn new() -> Self {
        Self { by_handle: RwLock::new(BTreeMap::new()), last: AtomicU64::new(0) }
    }

    fn next(&self) -> u64 {
        self.last.fetch_add(1, Relaxed) + 1
    }

    fn find(&self, handle: u64) -> u64 {
        if let Some(entry) =
            self.by_handle.read().unwrap_or_else(PoisonError::into_inner).get(&handle)
        {
            return entry.id;
        }
        self.create(handle, 0)
    }

    /// Each context that sees one creation gets the same id.
    fn create(&self, handle: u64, created_by: u64) -> u64 {
        let mut by_handle = self.by_handle.write().unwrap_or_else(PoisonError::into_inner);
        let entry =
            by_handle.entry(handle).or_insert_with(|| Entry { id: self.next(), created_by });
        if entry.created_by != created_by {
            *entry = Entry { id: self.next(), created_by };
        }
        entry.id
    }
}
