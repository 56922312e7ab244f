//! Collectives, faults and heartbeats.

use super::*;
use ringtrace_records::kind::KINDS;
use ringtrace_records::operations::fault;
use ringtrace_trace::{Heartbeat, UnfinishedCall};

/// The name of RCCL's one kernel.
const KERNEL: &str = "ncclDevKernel_Generic_4";

impl Synthetic<'_> {
    /// A collective and its call, which ends at `start_ns`. Its kernel runs from then to `end_ns`,
    /// or for ever.
    pub fn collective(
        &mut self,
        operation: u16,
        fields: wire::Collective,
        start_ns: u64,
        end_ns: Option<u64>,
    ) {
        self.define_built_in(Kind::COLLECTIVE);
        if self.catalog.kind(Kind::RCCL_API).is_none() {
            let functions = ["ncclGroupEnd", "ncclCommAbort"].map(OperationInfo::named).into();
            let info = KindInfo::new(Kind::RCCL_API, "RCCL_API", functions);
            catalog::add(self.catalog, Definition::Kind(info));
        }
        self.ids += 1;
        let (correlation, called_ns) = (self.ids, start_ns - 100);
        let fields = wire::Collective { range: self.launch().range, stream: 1, ..fields };
        let head = host_head(Kind::COLLECTIVE, operation, called_ns, called_ns);
        self.add(PROGRAM, Head { correlation, ..head }, &[bytemuck::bytes_of(&fields)]);
        let launch = Launch { correlation, delay_ns: 50, ..self.launch() };
        match end_ns {
            Some(end_ns) => self.kernel_as(launch, KERNEL, start_ns, end_ns),
            None => _ = self.submit(launch, KERNEL, start_ns),
        }
        let head = Head { correlation, ..host_head(Kind::RCCL_API, 0, called_ns, start_ns) };
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&wire::ApiCall::default())]);
    }

    /// A call of `ncclCommAbort`, after a collective.
    pub fn abort(&mut self, start_ns: u64, end_ns: u64) {
        let head = host_head(Kind::RCCL_API, 1, start_ns, end_ns);
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&wire::ApiCall::default())]);
    }

    /// A collective's record with no call or kernel, and a memory fault of GPU 0.
    pub fn collective_and_fault(&mut self, at_ns: u64) {
        self.define_built_in(Kind::COLLECTIVE);
        self.define_built_in(Kind::FAULT);
        let fields = wire::Collective { sequence: 1, comm_size: 1, peer: -1, ..Default::default() };
        self.add(
            PROGRAM,
            host_head(Kind::COLLECTIVE, 0, at_ns, at_ns),
            &[bytemuck::bytes_of(&fields)],
        );
        let fields =
            wire::Fault { address: 0x1000, agent: agent_of(0).into(), ..Default::default() };
        let head = host_head(Kind::FAULT, fault::MEMORY_FAULT, at_ns, at_ns);
        self.add(PROGRAM, head, &[bytemuck::bytes_of(&fields), b"page not present"]);
    }

    /// The process lives until then, and is killed.
    pub fn killed_at(&mut self, at_ns: u64) {
        self.killed_after_heartbeat(at_ns, &[]);
    }

    /// The same, with these HIP calls open then, by name and correlation id.
    pub fn killed_after_heartbeat(&mut self, at_ns: u64, calls: &[(&str, u64)]) {
        self.flush();
        let call = |&(name, correlation): &(&str, u64)| UnfinishedCall {
            thread: 1,
            kind: Kind::HIP_API,
            operation: FUNCTIONS.iter().position(|known| *known == name).unwrap() as u16,
            correlation,
            seen_ns: at_ns,
        };
        let calls = calls.iter().map(call).collect();
        let heartbeat = Heartbeat { at_ns, next_ns: at_ns + 250_000_000, calls };
        self.writer.write_heartbeat(&heartbeat).unwrap();
        self.cut_short();
    }

    pub(super) fn define_built_in(&self, kind: Kind) {
        if self.catalog.kind(kind).is_none() {
            let entry = KINDS.iter().find(|entry| entry.kind == kind).unwrap();
            catalog::add(self.catalog, Definition::Kind(entry.info()));
        }
    }
}
