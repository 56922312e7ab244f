//! `agent_info.csv`: a row for each CPU and GPU of each host.

use super::file::CsvFile;
use crate::export::agents::{describe, property};
use crate::export::columns::Cell;
use anyhow::Result;
use ringtrace_trace::Process;
use ringtrace_trace::catalog::Agent;
use serde_json::Value;
use std::collections::HashSet;
use std::path::Path;

const HEADINGS: &str = "Node_Id,Logical_Node_Id,Agent_Type,Cpu_Cores_Count,Simd_Count,\
    Cpu_Core_Id_Base,Simd_Id_Base,Max_Waves_Per_Simd,Lds_Size_In_Kb,Gds_Size_In_Kb,Num_Gws,\
    Wave_Front_Size,Num_Xcc,Cu_Count,Array_Count,Num_Shader_Banks,Simd_Arrays_Per_Engine,\
    Cu_Per_Simd_Array,Simd_Per_Cu,Max_Slots_Scratch_Cu,Gfx_Target_Version,Vendor_Id,Device_Id,\
    Location_Id,Domain,Drm_Render_Minor,Num_Sdma_Engines,Num_Sdma_Xgmi_Engines,\
    Num_Sdma_Queues_Per_Engine,Num_Cp_Queues,Max_Engine_Clk_Ccompute,Max_Engine_Clk_Fcompute,\
    Sdma_Fw_Version,Fw_Version,Capability,Cu_Per_Engine,Max_Waves_Per_Cu,Family_Id,\
    Workgroup_Max_Size,Grid_Max_Size,Local_Mem_Size,Hive_Id,Gpu_Id,Workgroup_Max_Dim_X,\
    Workgroup_Max_Dim_Y,Workgroup_Max_Dim_Z,Grid_Max_Dim_X,Grid_Max_Dim_Y,Grid_Max_Dim_Z,Name,\
    Vendor_Name,Product_Name,Model_Name,Gpu_Index,Process_Id";

pub(super) struct AgentFile {
    file: CsvFile,
    /// The host and the node of each row.
    written: HashSet<(String, u32)>,
}

impl AgentFile {
    pub(super) fn create(path: &Path) -> Result<Self> {
        Ok(Self { file: CsvFile::create(path, HEADINGS)?, written: HashSet::new() })
    }

    /// Adds those of its agents that no earlier process had.
    pub(super) fn add(&mut self, process: &Process) -> Result<()> {
        let info = process.info();
        for agent in process.catalog().agents() {
            if self.written.insert((info.host.clone(), agent.node)) {
                let fields = describe(agent);
                let cells = HEADINGS.split(',').map(|it| cell(agent, &fields, info.pid, it));
                self.file.row(process, cells)?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<()> {
        self.file.finish()
    }
}

/// Most headings are the names of `fields`, with capitals.
fn cell<'a>(agent: &Agent, fields: &'a Value, pid: u32, heading: &str) -> Cell<'a> {
    let name = heading.to_lowercase();
    let value = match (heading, name.split_once("_dim_")) {
        ("Agent_Type", _) => {
            return Cell::Text(if agent.gpu_index.is_some() { "GPU" } else { "CPU" }.into());
        }
        ("Process_Id", _) => return Cell::Unsigned(pid.into()),
        ("Capability", _) => return Cell::Unsigned(property(agent, &name)),
        ("Fw_Version", _) => &fields[&name]["uCode"],
        ("Sdma_Fw_Version", _) => &fields[&name]["uCodeSDMA"],
        (_, Some((what, side))) => &fields[format!("{what}_dim")][side],
        (_, None) => &fields[&name],
    };
    match value {
        Value::String(text) => Cell::Text(text.into()),
        _ => value.as_u64().map_or(Cell::Null, Cell::Unsigned),
    }
}
