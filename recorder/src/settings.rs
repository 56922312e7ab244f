//! The recorder's environment variables. `docs/command.md` describes them.

use crate::windows::Plan;
use ringtrace::OnFull;
use ringtrace_launch::{Measurement, parse_kib, parse_max_size, parse_switch, variable};
use ringtrace_trace::Category;
use std::path::PathBuf;

/// Enough for 30 s at 100,000 records a second, if a record takes no more than 44 bytes.
const SPILL_BYTES: usize = 128 << 20;

pub(crate) struct Settings {
    pub(crate) folder: PathBuf,
    /// The name that the processes of this run share, if one was given.
    pub(crate) run: Option<String>,
    /// The launcher's id, or empty.
    pub(crate) launch: String,
    pub(crate) categories: Vec<Category>,
    pub(crate) stacks: bool,
    pub(crate) on_full: OnFull,
    pub(crate) ring_bytes: usize,
    pub(crate) spill_bytes: u64,
    pub(crate) plan: Plan,
    pub(crate) resumes_nest: bool,
    /// Each as `NAME=VALUE`.
    pub(crate) kept_variables: Vec<String>,
    pub(crate) max_size: Option<u64>,
    pub(crate) measurement: Option<Measurement>,
}

impl Settings {
    /// `None` if nothing is to be recorded.
    pub(crate) fn from_environment() -> Result<Option<Self>, String> {
        let Some(folder) = std::env::var_os(variable::OUTPUT).filter(|path| !path.is_empty())
        else {
            return Ok(None);
        };
        let categories = variable::read(variable::TRACE, |list| {
            Category::parse_list(list).map_err(|e| e.to_string())
        })?;
        let on_full = variable::read(variable::ON_FULL, |text| match text {
            "wait" => Ok(OnFull::Wait),
            "drop" => Ok(OnFull::Discard),
            _ => Err("choose wait or drop".into()),
        })?;
        let measurement = variable::read(variable::MEASURE, |text| {
            Measurement::decode(text).ok_or("only `ringtrace record` may set it".into())
        })?;
        let repeated = measurement.as_ref().is_some_and(|it| it.repeated);
        let categories = if repeated { Some(Vec::new()) } else { categories };
        Ok(Some(Self {
            measurement,
            // The program may change its directory.
            folder: std::path::absolute(&folder).unwrap_or(folder.into()),
            run: variable::read(variable::RUN, |text| Ok(text.into()))?,
            launch: variable::read(variable::LAUNCH, |text| Ok(text.into()))?.unwrap_or_default(),
            categories: categories.unwrap_or_else(Category::defaults),
            stacks: variable::read(variable::STACKS, parse_switch)? == Some(true),
            on_full: on_full.unwrap_or_default(),
            ring_bytes: variable::read(variable::RING_KIB, parse_kib)?.unwrap_or(1 << 20),
            spill_bytes: variable::read(variable::SPILL_KIB, parse_kib)?.unwrap_or(SPILL_BYTES)
                as u64,
            plan: Plan::from_environment()?,
            resumes_nest: std::env::var_os(variable::NESTED_RESUMES).is_some(),
            kept_variables: variable::read(variable::KEPT_VARIABLES, read_variables)?
                .unwrap_or_default(),
            max_size: variable::read(variable::MAX_SIZE, parse_max_size)?,
        }))
    }
}

fn read_variables(names: &str) -> Result<Vec<String>, String> {
    let read = |name| Some(format!("{name}={}", std::env::var_os(name)?.to_string_lossy()));
    Ok(names.split(',').filter_map(read).collect())
}
