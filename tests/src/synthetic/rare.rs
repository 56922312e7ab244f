//! The less common records, and records that are missing.

use super::*;
use ringtrace_records::operations::{code_object, migration, scratch};
use ringtrace_trace::WindowChange;

impl Synthetic<'_> {
    /// The records from here on are another thread's. Blocks end, so they come in no order of time.
    pub fn switch_to_thread(&mut self, thread: u32) {
        self.flush();
        self.thread = thread;
    }

    /// A call of `hsa_inner`, with the argument `size`, inside the HIP call that is added next.
    pub fn inner_call(&mut self, size: u64, start_ns: u64, end_ns: u64) {
        self.define(Kind::HSA_API, "HSA_API", &["hsa_inner"]);
        let fields = wire::ApiCall { result: 0, parent: self.ids + 1 };
        let head = host_head(Kind::HSA_API, 0, start_ns, end_ns);
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&fields), &size.to_le_bytes()]);
    }

    /// A call of `hipMemcpy` or `hipMemcpyAsync`, with its size.
    pub fn copy_call(&mut self, name: &str, bytes: u64, start_ns: u64, end_ns: u64) {
        let operation = FUNCTIONS.iter().position(|known| *known == name).unwrap() as u16;
        let fields = wire::ApiCall { result: 0, parent: 0 };
        let head = host_head(Kind::HIP_API, operation, start_ns, end_ns);
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&fields), &bytes.to_le_bytes()]);
    }

    /// A marker call of any operation. `id` is its range or its subject.
    pub fn marker(&mut self, operation: u16, id: u64, message: &[u8], at_ns: u64) {
        let head = host_head(Kind::MARKER_API, operation, at_ns, at_ns);
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&wire::Marker { id, outer: 0 }), message]);
    }

    /// A kernel that finished and could not be timed.
    pub fn untimed_kernel(&mut self, name: &str, at_ns: u64) {
        let fields = self.submit(self.launch(), name, at_ns);
        let head = Head::new(Kind::KERNEL_DISPATCH, 0, flag::UNTIMED);
        self.add(POLLER, Head { start: at_ns, end: at_ns, ..head }, &[bytemuck::bytes_of(&fields)]);
    }

    /// Scratch memory for GPU 0's queue, or with negative bytes its return.
    pub fn scratch(&mut self, bytes: i64, at_ns: u64) {
        self.define(Kind::SCRATCH_MEMORY, "SCRATCH_MEMORY", &["ALLOCATE", "FREE"]);
        let operation = if bytes < 0 { scratch::FREE } else { scratch::ALLOCATE };
        let agent = agent_of(0);
        let flags = wire::Scratch::USE_ONCE;
        let fields =
            wire::Scratch { bytes: bytes.unsigned_abs(), queue: agent.into(), agent, flags };
        let head = host_head(Kind::SCRATCH_MEMORY, operation, at_ns, at_ns);
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&fields)]);
    }

    /// The load of a code object that the catalog lacks.
    pub fn load_code_object(&mut self, at_ns: u64) {
        let head = host_head(Kind::CODE_OBJECT, code_object::LOAD, at_ns, at_ns);
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&wire::CodeObjectLoad::default())]);
    }

    /// A prefetch of pages to GPU 0.
    pub fn migration(&mut self, bytes: u64, start_ns: u64, end_ns: u64) {
        self.define(Kind::PAGE_MIGRATION, "PAGE_MIGRATION", &["MIGRATE"]);
        let agent = agent_of(0);
        let source = 1;
        let trigger = 1;
        let fields = wire::Migration { bytes, agent, source, trigger, ..Default::default() };
        let head = host_head(Kind::PAGE_MIGRATION, migration::MIGRATE, start_ns, end_ns);
        self.add(POLLER, head, &[bytemuck::bytes_of(&fields)]);
    }

    /// A stream's creation, and the thread's name.
    pub fn stream_and_thread(&mut self, at_ns: u64) {
        self.define_built_in(Kind::STREAM);
        self.define_built_in(Kind::THREAD_NAME);
        let head = |kind| host_head(kind, 0, at_ns, at_ns);
        let stream = wire::Stream { handle: 0x5000, stream: 2, reserved: 0 };
        self.add(PROGRAM, head(Kind::STREAM), &[bytemuck::bytes_of(&stream)]);
        self.add(
            PROGRAM,
            head(Kind::THREAD_NAME),
            &[bytemuck::bytes_of(&wire::ThreadName::default()), b"worker"],
        );
    }

    /// A record of a tracer's own kind, `MINE`.
    pub fn own_record(&mut self, payload: &[u8], at_ns: u64) {
        self.define(Kind(64), "MINE", &["NOTE"]);
        self.add(PROGRAM, host_head(Kind(64), 0, at_ns, at_ns), &[payload]);
    }

    /// The program's ring was full for this many records.
    pub fn drop_records(&mut self, dropped: u64) {
        self.drop_from(PROGRAM, dropped);
    }

    /// The ring of finished kernels was full for this many records.
    pub fn drop_kernels(&mut self, dropped: u64) {
        self.drop_from(POLLER, dropped);
    }

    /// A window opens, with this much of GPU 0's memory held.
    pub fn open_window(&mut self, tick: u64, held_bytes: u64) {
        let memory = vec![(agent_of(0).into(), held_bytes)];
        let change = WindowChange { opens: true, tick, memory_tick: tick, memory };
        self.writer.add_window_changes(vec![change]);
    }

    /// It closes.
    pub fn close_window(&mut self, tick: u64) {
        let change = WindowChange { tick, memory_tick: tick, ..WindowChange::default() };
        self.writer.add_window_changes(vec![change]);
    }

    /// The records from here on have this external correlation id.
    pub fn set_external_id(&mut self, id: u64) {
        self.external_id = id;
    }

    /// ringtrace stops tracing the process, which runs on.
    pub fn switch_off(&mut self) {
        let warning = ringtrace_trace::SWITCHED_OFF_WARNINGS[0];
        catalog::add(self.catalog, Definition::Warning(warning.into()));
    }

    /// The process does not exit normally.
    pub fn cut_short(&mut self) {
        self.is_cut_short = true;
    }

    fn drop_from(&mut self, ring: usize, dropped: u64) {
        self.flush();
        let (ring, position) = (ring as u64 + 1, self.rings[ring].0);
        self.writer.write(RingRange { ring, position, bytes: &[], dropped }).unwrap();
    }

    fn define(&mut self, kind: Kind, name: &str, operations: &[&str]) {
        let mut info = KindInfo::default();
        info.kind = kind;
        info.name = name.into();
        info.operations = operations.iter().map(|name| OperationInfo::named(name)).collect();
        info.operations[0].recorded_arguments = vec!["size".into()];
        catalog::add(self.catalog, Definition::Kind(info));
    }
}
