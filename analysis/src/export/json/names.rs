//! The parts of rocprofv3's JSON that records refer to. Readers take a kernel, a code object and a
//! kind by its index, so those arrays begin with an entry for the id 0.

use crate::export::rocprofv3::kinds;
use crate::export::stats::{Domains, Figures};
use crate::export::{agents, source};
use crate::filter::Selected;
use crate::overview::Overview;
use ringtrace_demangle::Spelling;
use ringtrace_trace::catalog::{Catalog, Kernel};
use serde_json::{Value, json};
use std::io::{self, Write};

pub(super) fn metadata(selected: &Selected<'_>) -> Value {
    let info = selected.process.info();
    let (first_ns, last_ns) = source::span_ns(selected);
    let mut overview = Overview::default();
    overview.add(&selected.process);
    json!({
        "node": { "hostname": info.host, "machine_id": info.boot_id, "system_name": "Linux" },
        "pid": info.pid,
        "init_time": first_ns,
        "fini_time": last_ns,
        "command": info.command,
        "rank": info.rank,
        "simulated": overview.simulated,
        "complete": overview.is_complete(),
        "dropped": overview.dropped,
    })
}

pub(super) fn agents(catalog: &Catalog) -> Value {
    catalog.agents().map(agents::describe).collect()
}

pub(super) fn counters(catalog: &Catalog) -> Value {
    let mut found = Vec::new();
    for counter in (1..).map_while(|id| catalog.counter(id)) {
        let gpus = catalog.agents().filter(|agent| agent.gpu_index.is_some());
        found.extend(gpus.map(|gpu| {
            json!({
                "agent_id": { "handle": gpu.id },
                "id": { "handle": counter.id },
                "name": counter.name,
                "description": counter.description,
                "expression": counter.expression,
                "is_constant": 0,
                "is_derived": u8::from(!counter.expression.is_empty()),
                "doubt": (!counter.doubt.is_empty()).then_some(&counter.doubt),
            })
        }));
    }
    found.into()
}

pub(super) fn kinds(catalog: &Catalog) -> Value {
    let describe = |kind| json!({ "kind": kind, "operations": kinds::operations(kind, catalog) });
    kinds::NAMES.into_iter().map(describe).collect()
}

pub(super) fn code_objects(catalog: &Catalog) -> Value {
    let describe =
        |id, uri: Option<&str>| json!({ "code_object_id": id, "uri": uri.unwrap_or("") });
    let known = catalog.code_objects().map(|it| describe(it.id, it.file.as_deref()));
    std::iter::once(describe(0, None)).chain(known).collect()
}

/// One at a time, since a program may load a hundred thousand kernels with long names.
pub(super) fn write_symbols(
    catalog: &Catalog,
    spelling: Spelling,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut unknown = Kernel::default();
    unknown.name = "<unknown kernel>".into();
    write!(out, "[{}", symbol(&unknown, spelling))?;
    for kernel in (1..).map_while(|id| catalog.kernel(id)) {
        write!(out, ",\n{}", symbol(kernel, spelling))?;
    }
    write!(out, "]")
}

fn symbol(kernel: &Kernel, spelling: Spelling) -> Value {
    json!({
        "kernel_id": kernel.id,
        "code_object_id": kernel.code_object,
        "kernel_name": kernel.name,
        "kernarg_segment_size": kernel.kernarg_bytes,
        "group_segment_size": kernel.static_lds_bytes,
        "private_segment_size": kernel.static_scratch_bytes,
        "sgpr_count": kernel.sgprs,
        "arch_vgpr_count": kernel.vgprs,
        "accum_vgpr_count": kernel.accum_vgprs,
        "formatted_kernel_name": spelling.of(&kernel.name),
        "demangled_kernel_name": Spelling::Whole.of(&kernel.name),
        "truncated_kernel_name": Spelling::Base.of(&kernel.name),
    })
}

/// One name at a time, since a program may give every range its own.
pub(super) fn write_summary(domains: &Domains, out: &mut impl Write) -> io::Result<()> {
    let comma = |index| if index == 0 { "" } else { "," };
    write!(out, "[")?;
    for (index, (table, stats)) in domains.iter().enumerate() {
        write!(out, r#"{}{{"domain":"{}","stats":{{"#, comma(index), table.domain)?;
        for (key, value) in figures(&stats.all).as_object().into_iter().flatten() {
            write!(out, r#""{key}":{value},"#)?;
        }
        write!(out, r#""operations":["#)?;
        let mut names: Vec<_> = stats.by_name.iter().collect();
        names.sort_unstable_by_key(|(name, _)| *name);
        for (index, (name, it)) in names.into_iter().enumerate() {
            write!(out, "{}{}", comma(index), json!({ "key": name, "value": figures(it) }))?;
        }
        write!(out, "]}}}}")?;
    }
    write!(out, "]")
}

fn figures(it: &Figures) -> Value {
    let (min_ns, max_ns) = it.extremes_ns.unwrap_or_default();
    json!({
        "count": it.calls,
        "sum": it.total_ns,
        "min": min_ns,
        "max": max_ns,
        "mean": it.mean_ns(),
        "stddev": it.deviation_ns(),
        "variance": it.deviation_ns().powi(2),
    })
}
