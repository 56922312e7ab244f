//! CSV: a file for each kind, with rocprofv3's columns first and ours after them.

pub(super) mod file;
mod stats;

use super::columns::Cell;
use super::event::Event;
use super::source::{self, Sink};
use super::staging::Staging;
use super::tables::{TABLES, Table};
use crate::filter::{Selected, Selection};
use crate::overview::Overview;
use anyhow::Result;
use file::{CsvFile, Optional, Text};
use ringtrace_trace::View;
use ringtrace_trace::catalog::Agent;
use stats::Stats;
use std::path::PathBuf;

const AGENT_HEADINGS: &str = "Node_Id,Logical_Node_Id,Agent_Type,Cpu_Cores_Count,Simd_Count,\
    Cpu_Core_Id_Base,Simd_Id_Base,Max_Waves_Per_Simd,Lds_Size_In_Kb,Gds_Size_In_Kb,Num_Gws,\
    Wave_Front_Size,Num_Xcc,Cu_Count,Array_Count,Num_Shader_Banks,Simd_Arrays_Per_Engine,\
    Cu_Per_Simd_Array,Simd_Per_Cu,Max_Slots_Scratch_Cu,Gfx_Target_Version,Vendor_Id,Device_Id,\
    Location_Id,Domain,Drm_Render_Minor,Num_Sdma_Engines,Num_Sdma_Xgmi_Engines,\
    Num_Sdma_Queues_Per_Engine,Num_Cp_Queues,Max_Engine_Clk_Ccompute,Max_Engine_Clk_Fcompute,\
    Sdma_Fw_Version,Fw_Version,Capability,Cu_Per_Engine,Max_Waves_Per_Cu,Family_Id,\
    Workgroup_Max_Size,Grid_Max_Size,Local_Mem_Size,Hive_Id,Gpu_Id,Workgroup_Max_Dim_X,\
    Workgroup_Max_Dim_Y,Workgroup_Max_Dim_Z,Grid_Max_Dim_X,Grid_Max_Dim_Y,Grid_Max_Dim_Z,Name,\
    Vendor_Name,Product_Name,Model_Name,Gpu_Index,Process_Id";

struct Folder<'a> {
    staging: &'a Staging,
    agents: CsvFile,
    /// In the order of [`TABLES`].
    tables: Vec<Option<(CsvFile, Stats)>>,
}

pub(super) fn write(selection: &Selection<'_>, staging: &Staging) -> Result<Overview> {
    let agents = CsvFile::create(&path(staging, "agent_info")?, AGENT_HEADINGS)?;
    let mut folder = Folder { staging, agents, tables: TABLES.iter().map(|_| None).collect() };
    let overview = source::read(selection, &mut folder)?;
    folder.finish()?;
    Ok(overview)
}

fn path(staging: &Staging, name: &str) -> Result<PathBuf> {
    staging.reserve(format!("{name}.csv"))
}

impl Folder<'_> {
    fn open(&mut self, table: &Table) -> Result<&mut (CsvFile, Stats)> {
        Ok(match &mut self.tables[table.kind.index()] {
            Some(open) => open,
            unopened => {
                let headings: Vec<_> = table.csv_columns().map(|column| column.heading).collect();
                let path = path(self.staging, table.csv_file)?;
                unopened.insert((CsvFile::create(&path, &headings.join(","))?, Stats::default()))
            }
        })
    }

    fn finish(self) -> Result<()> {
        let mut domains = Vec::new();
        for (table, open) in TABLES.iter().zip(self.tables) {
            let Some((file, stats)) = open else { continue };
            file.finish()?;
            if let Some(name) = table.stats_file.filter(|_| !stats.by_name.is_empty()) {
                let rows = stats.by_name.iter().map(|(name, figures)| (name.as_str(), figures));
                stats::write(&path(self.staging, name)?, rows.collect())?;
                domains.push((table.domain, stats.all));
            }
        }
        let rows = domains.iter().map(|(domain, figures)| (*domain, figures));
        stats::write(&path(self.staging, "domain_stats")?, rows.collect())?;
        self.agents.finish()
    }
}

impl Sink for Folder<'_> {
    fn begin(&mut self, Selected { process, .. }: &Selected<'_>) -> Result<()> {
        let info = process.info();
        for agent in process.catalog().agents() {
            let cells = AGENT_HEADINGS.split(',').map(|it| agent_cell(agent, info.pid, it));
            self.agents.row(process, cells)?;
        }
        // A kind that was traced has its file, even if nothing happened.
        let traced = |table: &&Table| info.traced.split(',').any(|name| name == table.name);
        TABLES.iter().filter(traced).try_for_each(|table| self.open(table).map(drop))
    }

    fn add(&mut self, event: &Event<'_>) -> Result<()> {
        let (table, info) = (event.kind.table(), event.process);
        let (file, stats) = self.open(table)?;
        if table.stats_file.is_some() {
            let duration_ns = event.duration_ns().filter(|_| event.timing != Some("untimed"));
            if matches!(event.view, View::Copy(copy) if copy.by_kernel) {
                // The domains' shares count its time under its kernel.
                stats.add_to_name(event.name, duration_ns, event.simulated);
            } else {
                stats.add(event.name, duration_ns, event.simulated);
            }
        }
        file.cells(table.csv_columns().map(|column| column.get(event)))?;
        file.bare_row(&[&Text(&info.host), &Optional(info.rank), &u8::from(event.simulated)])
    }
}

/// A trace knows few of these, and leaves the others empty.
fn agent_cell<'a>(agent: &'a Agent, pid: u32, heading: &str) -> Cell<'a> {
    let number = |value: u32| Cell::Unsigned(value.into());
    let is_gpu = agent.gpu_index.is_some();
    match heading {
        "Node_Id" | "Logical_Node_Id" => number(agent.node),
        "Agent_Type" => Cell::Text(if is_gpu { "GPU" } else { "CPU" }.into()),
        "Cpu_Cores_Count" => number(if is_gpu { 0 } else { agent.compute_units }),
        "Wave_Front_Size" => number(agent.wavefront_size),
        "Cu_Count" => number(agent.compute_units),
        "Name" => Cell::Text(agent.name.as_str().into()),
        "Product_Name" => Cell::Text(agent.product.as_str().into()),
        "Gpu_Index" => agent.gpu_index.map_or(Cell::Null, number),
        "Process_Id" => number(pid),
        _ => Cell::Null,
    }
}
