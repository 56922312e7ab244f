//! rocpd's tables of things that events refer to. Each row is added when it is first needed.

use super::database::{Database, insert};
use crate::export::event::Event;
use crate::export::{agents, source};
use crate::filter::Selected;
use anyhow::Result;
use ringtrace_demangle::Spelling;
use ringtrace_trace::catalog::Kernel;
use ringtrace_trace::view::{CodeObjectLoad, CounterValue, Dispatch};
use rustc_hash::FxHashMap;
use serde_json::json;

/// A thing, by the trace's number for it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Agent(u32),
    CodeObject(u32),
    Thread(u32),
    Queue(u32),
    Stream(u32),
    Kernel(u32),
    Counter { id: u32, agent: Option<i64> },
    MarkerTrack(u32),
}

/// The ids of one process's rows.
#[derive(Default)]
pub(super) struct Lookups {
    pub(super) nid: i64,
    pub(super) pid: i64,
    /// The first CPU.
    pub(super) host: Option<i64>,
    ids: FxHashMap<Key, i64>,
}

impl Lookups {
    pub(super) fn new(database: &Database, selected: &Selected<'_>) -> Result<Self> {
        let (process, info) = (&selected.process, selected.process.info());
        let machine = format!("{} {}", info.host, info.boot_id);
        let nid = insert!(database, "rocpd_info_node" {
            hash: info.id as i64, machine_id: machine, system_name: "Linux", hostname: info.host,
        })?;
        let (first, last) = source::span_ns(selected);
        let (first, last) = (first as i64, last as i64);
        let pid = insert!(database, "rocpd_info_process" {
            id: database.free_id("rocpd_info_process", info.pid)?,
            nid: nid, ppid: info.parent_pid, pid: info.pid, init: first, fini: last, start: first,
            end: last, command: info.command.join(" "), rank: info.rank,
            simulated: process.is_simulated(),
        })?;
        let (mut ids, mut cpus) = (FxHashMap::default(), 0..);
        for agent in process.catalog().agents() {
            let fields = agents::describe(agent);
            let id = insert!(database, "rocpd_info_agent" {
                id: database.free_id("rocpd_info_agent", agent.node)?,
                nid: nid, pid: pid, type: if agent.gpu_index.is_some() { "GPU" } else { "CPU" },
                absolute_index: agent.node, logical_index: agent.node,
                type_index: agent.gpu_index.or_else(|| cpus.next()), name: agent.name,
                product_name: agent.product, user_name: agent.product,
                uuid: fields["device_id"].as_i64(), vendor_name: fields["vendor_name"].as_str(),
                extdata: fields.to_string(),
            })?;
            ids.insert(Key::Agent(agent.id), id);
        }
        for object in process.catalog().code_objects() {
            let id = insert!(database, "rocpd_info_code_object" {
                nid: nid, pid: pid, uri: object.file,
                storage_type: if object.file.is_some() { "FILE" } else { "MEMORY" },
                extdata: json!({ "size": object.bytes }).to_string(),
            })?;
            ids.insert(Key::CodeObject(object.id), id);
        }
        let host = process.catalog().agents().find(|agent| agent.gpu_index.is_none());
        let host = host.map(|agent| ids[&Key::Agent(agent.id)]);
        Ok(Self { nid, pid, host, ids })
    }

    pub(super) fn agent(&self, agent: Option<&ringtrace_trace::catalog::Agent>) -> Option<i64> {
        self.ids.get(&Key::Agent(agent?.id)).copied()
    }

    pub(super) fn thread(
        &mut self,
        database: &Database,
        event: &Event<'_>,
        tid: u32,
    ) -> Result<i64> {
        self.id(Key::Thread(tid), |nid, pid| {
            let ppid = event.process.parent_pid;
            let id = database.free_id("rocpd_info_thread", tid)?;
            insert!(database, "rocpd_info_thread" { id: id, nid: nid, pid: pid, ppid: ppid, tid: tid })
        })
    }

    pub(super) fn queue(&mut self, database: &Database, queue: u32) -> Result<i64> {
        self.id(Key::Queue(queue), |nid, pid| {
            let (id, name) = (database.free_id("rocpd_info_queue", queue)?, name("Queue", queue));
            insert!(database, "rocpd_info_queue" { id: id, nid: nid, pid: pid, name: name })
        })
    }

    pub(super) fn stream(&mut self, database: &Database, stream: u32) -> Result<i64> {
        self.id(Key::Stream(stream), |nid, pid| {
            let (id, name) =
                (database.free_id("rocpd_info_stream", stream)?, name("Stream", stream));
            insert!(database, "rocpd_info_stream" { id: id, nid: nid, pid: pid, name: name })
        })
    }

    pub(super) fn symbol(
        &mut self,
        database: &Database,
        spelling: Spelling,
        of: &Dispatch<'_>,
    ) -> Result<i64> {
        let kernel = of.kernel;
        let object = kernel.and_then(|it| self.ids.get(&Key::CodeObject(it.code_object)).copied());
        let number = |field: fn(&Kernel) -> u32| kernel.map_or(0, field);
        self.id(Key::Kernel(number(|it| it.id)), |nid, pid| {
            let name = spelling.of(of.name);
            let extdata = json!({
                "kernel_id": number(|it| it.id),
                "formatted_kernel_name": name,
                "demangled_kernel_name": Spelling::Whole.of(of.name),
                "truncated_kernel_name": Spelling::Base.of(of.name),
            });
            insert!(database, "rocpd_info_kernel_symbol" {
                id: database.free_id("rocpd_info_kernel_symbol", number(|it| it.id))?,
                nid: nid, pid: pid, code_object_id: object, kernel_name: of.name, display_name: name,
                kernarg_segment_size: number(|it| it.kernarg_bytes),
                group_segment_size: number(|it| it.static_lds_bytes),
                private_segment_size: number(|it| it.static_scratch_bytes),
                sgpr_count: number(|it| it.sgprs), arch_vgpr_count: number(|it| it.vgprs),
                accum_vgpr_count: number(|it| it.accum_vgprs), extdata: extdata.to_string(),
            })
        })
    }

    pub(super) fn counter(&mut self, database: &Database, value: &CounterValue<'_>) -> Result<i64> {
        let (counter, agent) = (value.counter, self.agent(value.dispatch.agent));
        self.id(Key::Counter { id: counter.map_or(0, |it| it.id), agent }, |nid, pid| {
            insert!(database, "rocpd_info_pmc" {
                nid: nid, pid: pid, agent_id: agent, name: value.name, symbol: value.name,
                description: counter.map(|it| &it.description),
                expression: counter.map(|it| &it.expression),
                is_derived: counter.map(|it| !it.expression.is_empty()),
                extdata: json!({ "doubt": value.doubt() }).to_string(),
            })
        })
    }

    /// The track of a thread's marks. rocpd names it after their category.
    pub(super) fn track(
        &mut self,
        database: &Database,
        event: &Event<'_>,
        name: i64,
    ) -> Result<i64> {
        let tid = self.thread(database, event, event.thread)?;
        self.id(Key::MarkerTrack(event.thread), |nid, pid| {
            insert!(database, "rocpd_track" { nid: nid, pid: pid, tid: tid, name_id: name })
        })
    }

    /// rocpd has room for one load of each code object. It gets the first.
    pub(super) fn note_load(&self, database: &Database, load: &CodeObjectLoad<'_>) -> Result<()> {
        let id = load.code_object.and_then(|object| self.ids.get(&Key::CodeObject(object.id)));
        let sql = "UPDATE rocpd_info_code_object
            SET agent_id = ?, load_base = ?, load_size = ?, load_delta = ?
            WHERE id = ? AND load_base IS NULL";
        let values = (self.agent(load.agent), load.base as i64, load.size as i64, load.delta, id);
        database.insert(sql, values).map(drop)
    }

    fn id(&mut self, key: Key, add: impl FnOnce(i64, i64) -> Result<i64>) -> Result<i64> {
        if let Some(&id) = self.ids.get(&key) {
            return Ok(id);
        }
        let id = add(self.nid, self.pid)?;
        Ok(*self.ids.entry(key).or_insert(id))
    }
}

fn name(noun: &str, number: u32) -> String {
    if number == 0 { format!("Default {noun}") } else { format!("{noun} {number}") }
}
