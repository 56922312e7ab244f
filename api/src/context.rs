//! The handle of a context.

use crate::sharing::abi::{Closure, Slice};
use crate::sharing::{callbacks, other_host, service};
use crate::{Buffer, Call, Dispatch, Error, Kind, Profile, Record, Work};
use ringtrace_core::control;
use std::time::Duration;

/// A set of routes and callbacks that start and stop together.
///
/// Contexts are independent: each has its own filter, and one can be made at any time. While a
/// context runs, adding to it fails with [`Error::ConfigurationLocked`].
///
/// The handle is a number: dropping it does nothing, and after [`Context::destroy`] every copy
/// gives [`Error::ContextNotFound`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(u64);

impl Context {
    /// Makes a stopped context.
    #[must_use]
    #[allow(clippy::new_without_default, reason = "each call makes another context")]
    pub fn new() -> Self {
        // No context has the number 0.
        Self(service().create_context().unwrap_or(0))
    }

    /// Sends every record of `kind` to `buffer`. A context routes a kind once.
    pub fn route(self, kind: Kind, buffer: Buffer) -> Result<(), Error> {
        service().route(self.0, kind.0, None.into(), buffer.0)
    }

    /// Sends only the records of these operations of `kind` to `buffer`.
    ///
    /// ```
    /// # use ringtrace::{Buffer, BufferOptions, Context, Error, Kind};
    /// # let buffer = Buffer::new(BufferOptions::default(), |_| {})?;
    /// use ringtrace::operations::copy;
    ///
    /// let context = Context::new();
    /// context.route_operations(Kind::MEMORY_COPY, &[copy::HOST_TO_DEVICE], buffer)?;
    /// assert_eq!(context.route(Kind::MEMORY_COPY, buffer), Err(Error::AlreadyConfigured));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn route_operations(
        self,
        kind: Kind,
        operations: &[u16],
        buffer: Buffer,
    ) -> Result<(), Error> {
        service().route(self.0, kind.0, Some(Slice::from(operations)).into(), buffer.0)
    }

    /// Sends the records of every tracer's [own kinds](crate::CustomKind) to `buffer`, also of kinds
    /// that are registered while the context runs. Kinds that it routes already stay as they are.
    pub fn route_custom_kinds(self, buffer: Buffer) -> Result<(), Error> {
        service().route_custom_kinds(self.0, buffer.0)
    }

    /// Calls `callback` on the program's own thread, on entry to and exit from every call of
    /// `kind`. A context has one callback for a kind.
    ///
    /// Runtime calls made inside it are not traced. If it panics it is not called again. It gets
    /// no exit without the entry, and none after a stop.
    ///
    /// ```
    /// use ringtrace::{Context, Kind, Phase, clock};
    ///
    /// Context::new().on_call(Kind::MARKER_API, |call| match call.phase {
    ///     Phase::Enter => call.user_data = clock::boottime_ns(),
    ///     Phase::Exit => eprintln!("{}: {} ns", call.name(), clock::boottime_ns() - call.user_data),
    /// })?;
    /// # Ok::<(), ringtrace::Error>(())
    /// ```
    pub fn on_call(
        self,
        kind: Kind,
        callback: impl Fn(&mut Call<'_>) + Send + Sync + 'static,
    ) -> Result<(), Error> {
        self.add_callback(kind, None, callback)
    }

    /// Like [`Context::on_call`], for only these operations of `kind`.
    pub fn on_operations(
        self,
        kind: Kind,
        operations: &[u16],
        callback: impl Fn(&mut Call<'_>) + Send + Sync + 'static,
    ) -> Result<(), Error> {
        self.add_callback(kind, Some(operations), callback)
    }

    fn add_callback(
        self,
        kind: Kind,
        operations: Option<&[u16]>,
        callback: impl Fn(&mut Call<'_>) + Send + Sync + 'static,
    ) -> Result<(), Error> {
        match other_host() {
            Some(host) => {
                let operations = operations.map(Slice::from).into();
                host.add_callback(self.0, kind.0, operations, callbacks::wrap_call(callback))
            }
            None => control::add_callback(self.0, kind, operations, Box::new(callback)),
        }
    }

    /// Calls `choose` as each kernel is launched, to learn what the hardware is to measure. It gets
    /// the kernel's submission, and must launch nothing itself. The first context to give a
    /// [`Profile`] decides. This is the context's callback for [`Kind::KERNEL_DISPATCH`].
    ///
    /// The results go to the buffers that running contexts route [`Kind::COUNTER`] or
    /// [`Kind::THREAD_TRACE`] to at the launch, even if those contexts stop before the kernel ends.
    /// While this context runs, kernels take turns, and a measured one has its GPU to itself.
    ///
    /// ```no_run
    /// use ringtrace::{Buffer, BufferOptions, Context, Kind, Profile, View};
    ///
    /// let waves = Profile::counters(&["SQ_WAVES", "L2_HIT_PERCENT"], "")?;
    /// let buffer = Buffer::new(BufferOptions::default(), |batch| {
    ///     for record in batch.records() {
    ///         if let View::Counter(counter) = record.view() {
    ///             eprintln!("{}: {} = {}", counter.dispatch.name, counter.name, counter.value);
    ///         }
    ///     }
    /// })?;
    /// let context = Context::new();
    /// context.route(Kind::COUNTER, buffer)?;
    /// context.on_dispatch(move |_, kernel| kernel.name.contains("gemm").then_some(waves))?;
    /// context.start()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn on_dispatch(
        self,
        choose: impl Fn(&Record<'_>, &Dispatch<'_>) -> Option<Profile> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let raw = move |record: &Record<'_>, kernel: &Dispatch<'_>| {
            choose(record, kernel).map(Profile::to_raw)
        };
        match other_host() {
            Some(host) => host.add_chooser(self.0, callbacks::wrap_chooser(raw)),
            None => control::add_chooser(self.0, Box::new(raw)),
        }
    }

    /// Calls `callback` as each kernel, copy, allocation, free or change of scratch memory begins
    /// that any running context will get a record of. It may give that record another external id.
    ///
    /// It runs on the thread that submits the work, which for a kernel need not be the one that
    /// launched it. It must launch nothing itself.
    ///
    /// ```
    /// let context = ringtrace::Context::new();
    /// context.on_work(|work| work.external_correlation = u64::from(work.thread))?;
    /// # Ok::<(), ringtrace::Error>(())
    /// ```
    pub fn on_work(
        self,
        callback: impl Fn(&mut Work) + Send + Sync + 'static,
    ) -> Result<(), Error> {
        match other_host() {
            Some(host) => {
                host.add_work_callback(self.0, callbacks::wrap_work(move |_, work| callback(work)))
            }
            None => control::add_work_callback(self.0, Box::new(callback)),
        }
    }

    /// Removes the callback of [`Context::on_work`], as [`Context::remove_callback`] does others.
    pub fn remove_work_callback(self) -> Result<(), Error> {
        service().remove_work_callback(self.0)
    }

    /// Removes the callback for `kind`, if there is one, even while the context runs. When this
    /// returns, the callback has been dropped.
    ///
    /// Inside a callback it does not wait: other threads may still be in the removed one until a
    /// later flush, stop or removal returns outside any callback.
    pub fn remove_callback(self, kind: Kind) -> Result<(), Error> {
        service().remove_callback(self.0, kind.0)
    }

    /// Calls `callback` whenever the [catalog](crate::catalog) may have grown, before any record
    /// refers to the new entries. It is for tracers that store records to be read elsewhere.
    ///
    /// It runs on whichever thread made the entries, at cold moments such as a module's load.
    /// [`Catalog::definitions`](crate::Catalog::definitions) gives what is new.
    pub fn on_definitions(self, callback: impl Fn() + Send + Sync + 'static) -> Result<(), Error> {
        service().add_watcher(self.0, Closure::new(move |_: &mut ()| callback()))
    }

    /// Removes the callback of [`Context::on_definitions`], as [`Context::remove_callback`] does
    /// others.
    pub fn remove_definitions_callback(self) -> Result<(), Error> {
        service().remove_watcher(self.0)
    }

    /// Exempts the context from the stop at the process's exit, so that it also sees the calls of
    /// static destructors. Its callbacks must then use no data that such destructors destroy.
    pub fn keep_running_at_exit(self) -> Result<(), Error> {
        service().outlive_exit(self.0)
    }

    /// Has the calls and kernels that begin while the context runs recorded even if they finish
    /// after its stop. Its buffers may then get records until it is destroyed, so this includes
    /// [`Context::keep_running_at_exit`].
    pub fn keep_late_work(self) -> Result<(), Error> {
        service().keep_late_work(self.0)
    }

    /// While the context runs, launches, copies, waits, allocations and collectives get the
    /// [stack](Record::stack) of the thread that made them, in every context's records. A Python
    /// interpreter must be loaded by now for its frames to be seen.
    ///
    /// ```
    /// use ringtrace::{Buffer, BufferOptions, Context, Kind};
    ///
    /// let buffer = Buffer::new(BufferOptions::default(), |batch| {
    ///     for stack in batch.records().filter_map(|record| record.stack()) {
    ///         for frame in stack.frames.iter().filter_map(|&id| ringtrace::catalog().frame(id)) {
    ///             eprintln!("{}:{} {}", frame.file, frame.line, frame.function);
    ///         }
    ///     }
    /// })?;
    /// let context = Context::new();
    /// context.route(Kind::KERNEL_DISPATCH, buffer)?;
    /// context.capture_stacks()?;
    /// # Ok::<(), ringtrace::Error>(())
    /// ```
    pub fn capture_stacks(self) -> Result<(), Error> {
        service().capture_stacks(self.0)
    }

    /// Starts the context, unless it runs. It gets the work that begins from now on.
    ///
    /// If it wants anything of the GPU runtime, this calls [`hook_runtime`](crate::hook_runtime), and
    /// fails if that does. It warns of an [`on_work`](Context::on_work) callback if no context routes
    /// work, and of a route of [`Kind::COUNTER`] if no context [chooses](Context::on_dispatch) kernels.
    pub fn start(self) -> Result<(), Error> {
        if service().review(self.0)? {
            crate::hook_runtime()?;
        }
        service().start(self.0)
    }

    /// Whether the context runs.
    pub fn is_running(self) -> Result<bool, Error> {
        service().is_running(self.0)
    }

    /// Stops the context, unless it is stopped. Kernels that have finished are recorded first.
    /// Work that finishes later is counted in [`BufferStats::late`](crate::BufferStats::late).
    ///
    /// After a stop and a [flush](Context::flush), nothing of this context's is called until it
    /// starts again, except for [results that it is owed](Context::on_dispatch). It waits for
    /// synchronous callbacks that are under way, so hold no lock that they take. Inside a callback
    /// it does not wait.
    pub fn stop(self) -> Result<(), Error> {
        service().stop(self.0)
    }

    /// [Flushes](Buffer::flush) every buffer that the context routes to.
    pub fn flush(self, timeout: Duration) -> Result<(), Error> {
        service().flush_context(self.0, timeout.into())
    }

    /// Stops the context and drops its callbacks. Its buffers stay, with their records.
    ///
    /// Fails with [`Error::InCallback`] inside any callback.
    pub fn destroy(self) -> Result<(), Error> {
        service().destroy_context(self.0)
    }

    /// The handle as a number, never 0, for passing through C.
    pub fn to_raw(self) -> u64 {
        self.0
    }

    /// The reverse of [`Context::to_raw`]. Any other number names no context.
    pub fn from_raw(raw: u64) -> Self {
        Self(raw)
    }
}
