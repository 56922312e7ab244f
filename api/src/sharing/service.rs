//! All that a copy of this crate can ask of the host, and how the host does it. The public types
//! document each call. The host uses the same table for itself, except where that would cost each
//! record or callback something.

use super::abi::{Borrowed, Closure, Maybe, Nanoseconds, Outcome, Slice};
use super::callbacks::{self, BatchData, CallData, ChoiceData, ExecutableData, WorkData};
use super::election;
use crate::custom::{RawSpan, begin_here};
use crate::{
    BufferOptions, BufferStats, Definition, Error, Kind, OnFull, ProfileError, ThreadTraceOptions,
};
use ringtrace_core::wire::Head;
use ringtrace_core::{Interest, control, live_catalog};
use ringtrace_hsa_hooks::code_objects::Registry;
use ringtrace_hsa_hooks::profiling::Profile;
use ringtrace_hsa_hooks::{self as hooks, OwnHooks, TableReceiver};
use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, OnceLock};

/// Makes the table, this copy's instance of it, and a method that calls each function.
macro_rules! functions {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {
        #[repr(C)]
        pub(crate) struct Service {
            $($name: extern "C" fn($($type),*) -> Outcome<$result>,)*
        }

        pub(super) static OWN: Service = Service {$(
            $name: {
                extern "C" fn $name($($argument: $type),*) -> Outcome<$result> {
                    Outcome::of(|| $body)
                }
                $name
            },
        )*};

        impl Service {$(
            $(#[$doc])*
            #[inline]
            pub(crate) fn $name(&self, $($argument: $type),*) -> Result<$result, Error> {
                (self.$name)($($argument),*).get()
            }
        )*}
    };
}

type Operations<'a> = Maybe<Slice<'a, u16>>;

functions! {
    fn create_context() -> u64 {
        hooks::declare_kinds();
        Ok(control::create_context())
    }
    fn route(context: u64, kind: u16, operations: Operations<'_>, buffer: u64) -> () {
        control::route(context, Kind(kind), operations.get().map(Slice::get), buffer)
    }
    fn route_custom_kinds(context: u64, buffer: u64) -> () {
        control::route_custom_kinds(context, buffer)
    }
    fn add_callback(
        context: u64,
        kind: u16,
        operations: Operations<'_>,
        callback: Closure<CallData<'static>>,
    ) -> () {
        let callback = Box::new(callbacks::unwrap_call(callback));
        control::add_callback(context, Kind(kind), operations.get().map(Slice::get), callback)
    }
    fn add_chooser(context: u64, choose: Closure<ChoiceData<'static>>) -> () {
        control::add_chooser(context, Box::new(move |record, _| callbacks::choose(&choose, record)))
    }
    fn add_work_callback(context: u64, callback: Closure<WorkData>) -> () {
        control::add_work_callback(context, Box::new(move |work| {
            (work.external_correlation, work.ticket) = callbacks::show_work(&callback, None, work);
        }))
    }
    fn add_watcher(context: u64, callback: Closure<()>) -> () {
        control::add_watcher(context, Box::new(move || callback.call(&mut ())))
    }
    fn remove_callback(context: u64, kind: u16) -> () {
        control::remove_callback(context, Kind(kind))
    }
    fn remove_work_callback(context: u64) -> () {
        control::remove_work_callback(context)
    }
    fn remove_watcher(context: u64) -> () {
        control::remove_watcher(context)
    }
    fn outlive_exit(context: u64) -> () {
        control::outlive_exit(context)
    }
    fn keep_late_work(context: u64) -> () {
        control::keep_late_work(context)
    }
    fn capture_stacks(context: u64) -> () {
        control::want_stacks(context)?;
        hooks::prepare_stacks();
        Ok(())
    }
    /// Returns whether the context needs the runtime.
    fn review(context: u64) -> bool {
        let needs = control::review(context)?;
        if needs.markers {
            hooks::roctx::adopt_loaded(start_own_tool);
        }
        Ok(needs.runtime)
    }
    fn start(context: u64) -> () {
        control::start(context)
    }
    fn is_running(context: u64) -> bool {
        control::is_running(context)
    }
    fn stop(context: u64) -> () {
        control::stop(context)
    }
    fn flush_context(context: u64, timeout: Nanoseconds) -> () {
        control::flush_context(context, timeout.get())
    }
    fn destroy_context(context: u64) -> () {
        control::destroy_context(context)
    }

    fn create_buffer(options: &Options<'_>, consume: Closure<BatchData<'static>>) -> u64 {
        control::create_buffer(options.get(), callbacks::unwrap_consumer(consume))
    }
    fn set_buffer_interval(buffer: u64, interval: Maybe<Nanoseconds>) -> () {
        control::set_buffer_interval(buffer, interval.get().map(Nanoseconds::get))
    }
    fn buffer_stats(buffer: u64) -> Stats {
        control::buffer_stats(buffer).map(Stats::of)
    }
    fn flush_buffer(buffer: u64, timeout: Nanoseconds) -> () {
        control::flush_buffer(buffer, timeout.get())
    }
    fn destroy_buffer(buffer: u64) -> () {
        control::destroy_buffer(buffer)
    }

    /// Takes its catalog entry, as a trace would hold it.
    fn register_kind(definition: Slice<'_, u8>) -> u16 {
        hooks::declare_kinds();
        // A program that only writes kinds of its own starts no runtime, and is still recorded.
        start_own_recorder();
        match ringtrace_trace::decode_definitions(definition.get()).pop() {
            Some(Some(Definition::Kind(info))) => control::register_kind(info).map(|kind| kind.0),
            _ => Err(Error::InvalidArgument("the kind is too large for the process's ringtrace")),
        }
    }
    fn begin_span(kind: u16, operation: u16) -> RawSpan {
        Ok(begin_here(Kind(kind), operation))
    }
    fn emit(interest: u64, head: &Head, payload: Slice<'_, u8>) -> () {
        if let Some(began) = Interest::from_bits(interest) {
            ringtrace_core::emit(began, *head, &(), payload.get());
        }
        Ok(())
    }
    /// Returns the key that removes it.
    fn push_external(id: u64) -> u64 {
        ringtrace_core::push_external(id)
    }
    fn pop_external() -> u64 {
        ringtrace_core::pop_external()
    }
    fn remove_external(key: u64) -> () {
        ringtrace_core::remove_external(key);
        Ok(())
    }

    /// Gives the catalog's entries after the first `skip`, as a trace would hold them.
    fn definitions(skip: usize, output: Borrowed<'_>) -> () {
        let mut output = output;
        output.call(&ringtrace_trace::encode_definitions(live_catalog().definitions(skip)));
        Ok(())
    }
    fn watch_executables(callback: Closure<ExecutableData<'static>>) -> () {
        let show = move |change, executable: &_| callbacks::show_executable(&callback, change, executable);
        Registry::get().add(Arc::new(show), None);
        Ok(())
    }

    /// These three return the profile's number, or give the reason to `problem` and return 0.
    fn profile_counters(
        names: Slice<'_, Slice<'_, u8>>,
        definitions: Slice<'_, u8>,
        problem: Borrowed<'_>,
    ) -> u64 {
        let names: Vec<_> = names.get().iter().map(Slice::text).collect();
        Ok(number_or_problem(Profile::counters(&names, definitions.text()), problem))
    }
    fn profile_thread_trace(numbers: &[u32; 3], buffer_bytes: u64, problem: Borrowed<'_>) -> u64 {
        let mut options = ThreadTraceOptions::default();
        [options.target_cu, options.simd, options.shader_engine_mask] = *numbers;
        options.buffer_bytes = buffer_bytes;
        Ok(number_or_problem(Profile::thread_trace(options), problem))
    }
    fn prepare_profile(profile: u64, agent: u32, problem: Borrowed<'_>) -> u64 {
        let profile = Profile::from_raw(profile);
        let unknown = Default::default();
        let prepared = profile.prepare(live_catalog().agent(agent).unwrap_or(&unknown));
        Ok(number_or_problem(prepared.map(|()| profile), problem))
    }
    fn release_profile(profile: u64) -> () {
        Profile::from_raw(profile).release();
        Ok(())
    }

    fn at_exit(finish: Closure<()>) -> () {
        ringtrace_core::at_exit(Box::new(move || finish.call(&mut ())));
        Ok(())
    }
    fn on_fork_child(restart: Closure<()>) -> () {
        ringtrace_core::on_fork_child(Box::new(move || restart.call(&mut ())));
        Ok(())
    }
    /// Returns 0, or the system's error number. A panic of `run` switches tracing off.
    fn spawn(name: Slice<'_, u8>, run: Closure<()>) -> i32 {
        let spawned = ringtrace_core::spawn_untraced(name.text(), move || run.call(&mut ()));
        Ok(spawned.err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EINVAL)))
    }
    fn run_untraced(work: Borrowed<'_>) -> () {
        let mut work = work;
        let _ = ringtrace_core::run_untraced(|| work.call(&[]));
        Ok(())
    }
    fn in_callback() -> bool {
        Ok(ringtrace_core::in_callback())
    }
    fn warn(text: Slice<'_, u8>) -> () {
        ringtrace_core::warn(text.text());
        Ok(())
    }
    fn unrecorded() -> u64 {
        Ok(ringtrace_core::unrecorded())
    }
    fn on_lost_record(notify: Closure<WorkData>) -> () {
        ringtrace_core::on_lost_record(Box::new(move |buffer, work| {
            callbacks::show_work(&notify, buffer, work);
        }));
        Ok(())
    }
    fn limit_correlation_blocks(ids: u64) -> () {
        ringtrace_core::limit_correlation_blocks(ids);
        Ok(())
    }

    fn hook_runtime() -> () {
        hooks::hook_runtime(&election::tools(), start_own_tool)
    }
    fn start_recorder() -> () {
        start_own_recorder();
        Ok(())
    }
    fn on_load(root: HsaTable) -> () {
        // SAFETY: an `HsaTable` is null or that of a runtime that is up.
        unsafe { hooks::on_load(root.0, start_own_tool) };
        Ok(())
    }
    fn on_unload() -> () {
        hooks::on_unload();
        Ok(())
    }
    /// Returns whether they are tables that start a tool.
    fn take_tables(library: LibraryTables<'_>) -> bool {
        let name = CStr::from_bytes_with_nul(library.name.get()).unwrap_or_default();
        let are_known = Cell::new(false);
        let start = || {
            are_known.set(true);
            start_own_tool();
        };
        // SAFETY: a `LibraryTables` has at least one table, and they are those of its name.
        unsafe { OwnHooks(start).take(name, library.version, library.tables.get()) };
        Ok(are_known.get())
    }
    fn wrap_around(root: HsaTable, pass_on: Borrowed<'_>) -> () {
        let mut pass_on = pass_on;
        // SAFETY: an `HsaTable` is the runtime's.
        unsafe { OwnHooks(start_own_tool).wrap_around(root.0, &mut || pass_on.call(&[])) };
        Ok(())
    }
    fn library_loaded(address: usize) -> () {
        hooks::library_loaded(address, start_own_tool, |_| false);
        Ok(())
    }
}

fn own_tool() -> Option<(u32, extern "C" fn())> {
    static TOOL: OnceLock<Option<(u32, extern "C" fn())>> = OnceLock::new();
    // Found outside the lock, since the search takes one of the dynamic loader's.
    TOOL.get().copied().unwrap_or_else(|| {
        let found = election::own_tool();
        *TOOL.get_or_init(|| found)
    })
}

fn start_own_tool() {
    if let Some((_, start)) = own_tool() {
        start();
    }
}

fn start_own_recorder() {
    if let Some((election::RECORDER_RANK, start)) = own_tool() {
        start();
    }
}

fn number_or_problem(result: Result<Profile, ProfileError>, mut problem: Borrowed<'_>) -> u64 {
    match result {
        Ok(profile) => profile.to_raw(),
        Err(error) => {
            problem.call(error.to_string().as_bytes());
            0
        }
    }
}

/// The runtime's `HsaApiTable`.
#[repr(transparent)]
pub(crate) struct HsaTable(*mut c_void);

impl HsaTable {
    /// # Safety
    /// `root` is null or that table, and the runtime is up.
    pub(crate) unsafe fn new(root: *mut c_void) -> Self {
        Self(root)
    }
}

/// What a library gives rocprofiler-register.
#[repr(C)]
pub(crate) struct LibraryTables<'a> {
    name: Slice<'a, u8>,
    version: u64,
    tables: Slice<'a, *mut c_void>,
}

impl<'a> LibraryTables<'a> {
    /// # Safety
    /// `tables` are those of the library called `name`, and there is at least one.
    pub(crate) unsafe fn new(name: &'a CStr, version: u64, tables: &'a [*mut c_void]) -> Self {
        Self { name: name.to_bytes_with_nul().into(), version, tables: tables.into() }
    }
}

/// [`BufferOptions`].
#[repr(C)]
pub(crate) struct Options<'a> {
    size: usize,
    watermark: Maybe<usize>,
    interval: Maybe<Nanoseconds>,
    patience: Nanoseconds,
    folder: Maybe<Slice<'a, u8>>,
    discards: bool,
    own_thread: bool,
    keeps_files: bool,
    serves_sdk: bool,
}

impl<'a> Options<'a> {
    pub(crate) fn of(options: &'a BufferOptions) -> Self {
        Self {
            size: options.size,
            watermark: options.watermark.into(),
            interval: options.interval.map(Nanoseconds::from).into(),
            patience: options.patience.into(),
            folder: options.folder().map(|it| Slice::from(it.as_os_str().as_bytes())).into(),
            discards: options.on_full == OnFull::Discard,
            own_thread: options.own_thread,
            keeps_files: options.keeps_files,
            serves_sdk: options.serves_sdk,
        }
    }

    fn get(&self) -> BufferOptions {
        let mut options = BufferOptions::default();
        options.size = self.size;
        options.watermark = self.watermark.get().copied();
        options.interval = self.interval.get().map(Nanoseconds::get);
        options.patience = self.patience.get();
        if let Some(path) = self.folder.get() {
            // SAFETY: the options that these were made of got the folder from `ring_folder` too.
            options = unsafe { options.ring_folder(OsStr::from_bytes(path.get())) };
        }
        options.on_full = if self.discards { OnFull::Discard } else { OnFull::Wait };
        options.own_thread = self.own_thread;
        options.keeps_files = self.keeps_files;
        options.serves_sdk = self.serves_sdk;
        options
    }
}

/// [`BufferStats`].
#[derive(Default)]
#[repr(C)]
pub(crate) struct Stats {
    dropped: u64,
    late: u64,
    rings: u64,
    rings_without_file: u64,
    panicked: bool,
}

impl Stats {
    fn of(
        BufferStats { dropped, late, rings, rings_without_file, panicked, .. }: BufferStats,
    ) -> Self {
        Self { dropped, late, rings, rings_without_file, panicked }
    }

    pub(crate) fn get(self) -> BufferStats {
        let mut stats = BufferStats::default();
        stats.dropped = self.dropped;
        stats.late = self.late;
        stats.rings = self.rings;
        stats.rings_without_file = self.rings_without_file;
        stats.panicked = self.panicked;
        stats
    }
}
