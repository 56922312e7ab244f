//! The arguments that PyTorch gives a collective's kernel.
//!
//! A kernel's record may come before that of its collective, so a first reading of the process finds
//! the collectives. They go in a temporary database, which goes to disk if it grows large.

use crate::export::interrupt;
use crate::export::source::{dispatch_id, queue_count};
use crate::report::is_rccls;
use crate::ties::{Candidate, Tie, Ties, Transfer};
use anyhow::Result;
use ringtrace_trace::operations::collective;
use ringtrace_trace::raw::wire;
use ringtrace_trace::view::Dispatch;
use ringtrace_trace::{Kind, Process, View};
use rusqlite::{Connection, OptionalExtension};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

pub(super) struct Collectives(Connection);

impl Collectives {
    /// `None` if the process did not use RCCL.
    pub(super) fn of(process: &Process) -> Result<Option<Self>> {
        if process.catalog().kind(Kind::RCCL_API).is_none() {
            return Ok(None);
        }
        let database = Connection::open("")?;
        database.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; BEGIN;
             CREATE TABLE kernel (id INTEGER PRIMARY KEY, args)",
        )?;
        let found = Self(database);
        let mut stored = Ok(());
        let mut store = |tie: Tie<'_, u64>| {
            if stored.is_ok() {
                stored = found.store(&tie);
            }
        };
        let mut ties = Ties::default();
        let mut verdicts = FxHashMap::default();
        let mut is_wanted = |kernel: &Dispatch<'_>| {
            let id = kernel.kernel.map_or(0, |it| it.id);
            *verdicts.entry(id).or_insert_with(|| is_rccls(kernel.name))
        };
        let queues = queue_count(process);
        process.blocks().try_for_each(|block| {
            for record in block.records() {
                match record.view() {
                    View::Dispatch(kernel) if is_wanted(&kernel) => ties.add_kernel(Candidate {
                        id: dispatch_id(&kernel, queues),
                        submitted_ns: kernel.submitted_ns,
                        thread: record.thread(),
                        stream: kernel.stream,
                        graph: kernel.graph,
                        graph_node: kernel.graph_node,
                        is_rccls: true,
                    }),
                    _ => ties.add_record(&record),
                }
            }
            ties.limit_memory(&mut store);
            interrupt::check()
        })?;
        ties.finish(store);
        stored.map(|()| Some(found))
    }

    fn store(&self, tie: &Tie<'_, u64>) -> Result<()> {
        let [first, others @ ..] = tie.transfers else { return Ok(()) };
        let mut args = arguments(first);
        // One kernel serves a whole group, whose members may have different types.
        if !others.is_empty() {
            let bytes = tie.transfers.iter().map(|it| it.fields.bytes).fold(0, u64::saturating_add);
            args["Collective name"] = "coalesced".into();
            args["dtype"] = "Byte".into();
            args["In msg nelems"] = bytes.into();
            args["Out msg nelems"] = bytes.into();
        }
        let mut insert = self.0.prepare_cached("INSERT OR IGNORE INTO kernel VALUES (?, ?)")?;
        for kernel in tie.kernels {
            insert.execute((kernel.id as i64, args.to_string()))?;
        }
        Ok(())
    }

    /// Those of the kernel with this [`dispatch_id`], if it is a collective's.
    pub(super) fn arguments(&self, id: u64) -> Result<Option<Value>> {
        let mut select = self.0.prepare_cached("SELECT args FROM kernel WHERE id = ?")?;
        let text: Option<String> = select.query_row([id as i64], |row| row.get(0)).optional()?;
        Ok(text.as_deref().map(serde_json::from_str).transpose()?)
    }
}

fn arguments(&Transfer { fields: it, operation, .. }: &Transfer) -> Value {
    let (one, all) = (it.count, it.count.saturating_mul(it.comm_size.into()));
    let (name, elements_in, elements_out) = match operation {
        collective::ALL_REDUCE => ("allreduce", one, one),
        collective::ALL_GATHER => ("all_gather", one, all),
        collective::REDUCE_SCATTER => ("_reduce_scatter_base", all, one),
        collective::ALL_TO_ALL => ("all_to_all", all, all),
        collective::ALL_TO_ALL_V => ("all_to_allv", one, one),
        collective::BROADCAST => ("broadcast", one, one),
        collective::REDUCE => ("reduce", one, one),
        collective::GATHER => ("gather", one, all),
        collective::SCATTER => ("scatter", all, one),
        collective::SEND => ("send", one, one),
        collective::RECV => ("recv", one, one),
        _ => ("unknown", one, one),
    };
    let dtype = match wire::Collective::element(it.data_type).0 {
        "int8" => "Char",
        "uint8" => "Byte",
        "int32" => "Int",
        "int64" => "Long",
        "float16" => "Half",
        "float32" => "Float",
        "float64" => "Double",
        "bfloat16" => "BFloat16",
        other => other,
    };
    json!({
        "Collective name": name,
        "dtype": dtype,
        "In msg nelems": elements_in,
        "Out msg nelems": elements_out,
        "In split size": "[]",
        "Out split size": "[]",
        "Group size": it.comm_size,
        "Process Group Name": it.communicator.to_string(),
        "Process Group Ranks": "[]",
        "Rank": it.comm_rank,
        "Seq": it.sequence,
    })
}
