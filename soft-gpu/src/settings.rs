//! The `RINGTRACE_SOFT_GPU_*` environment variables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::OnceLock;

use crate::model::{MODELS, Model};

pub(crate) const MAX_GPUS: usize = 8;
const PREFIX: &str = "RINGTRACE_SOFT_GPU_";
const HOUR_NS: u64 = 3_600_000_000_000;

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) gpus: usize,
    pub(crate) model: &'static Model,
    pub(crate) kernel_ns: u64,
    pub(crate) workgroup_ns: u64,
    pub(crate) drift_ppm: i64,
    pub(crate) hide_vram: bool,
    pub(crate) driver_minor: u32,
    pub(crate) profiler_errno: Option<i32>,
    pub(crate) ledger: Option<PathBuf>,
    pub(crate) cpu: Option<usize>,
    pub(crate) nap_us: u64,
    pub(crate) spin_us: u64,
}

impl Settings {
    /// Reads the environment on first use. A bad setting is reported once, and leaves no GPU.
    pub(crate) fn get() -> Option<&'static Self> {
        static SETTINGS: OnceLock<Option<Settings>> = OnceLock::new();
        let read = || Self::parse(std::env::vars_os()).map_err(crate::complain).ok();
        SETTINGS.get_or_init(read).as_ref()
    }

    fn parse(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Result<Self, String> {
        let mut env = Environment::new(variables);
        let settings = Self {
            model: env.model("ARCH")?.unwrap_or(&MODELS[0]),
            gpus: env.number("COUNT", 1..=MAX_GPUS)?.unwrap_or(1),
            kernel_ns: env.number("KERNEL_NS", 0..=HOUR_NS)?.unwrap_or(2_000),
            workgroup_ns: env.number("WORKGROUP_NS", 0..=HOUR_NS)?.unwrap_or(20),
            drift_ppm: env.number("DRIFT_PPM", -100_000..=100_000)?.unwrap_or(0),
            hide_vram: env.number("HIDE_VRAM", 0..=1)? == Some(1),
            driver_minor: env.number("DRIVER_MINOR", 9..=23)?.unwrap_or(15),
            profiler_errno: env.number("PROFILER_ERRNO", 1..=133)?,
            ledger: env.text("LEDGER").map(PathBuf::from),
            cpu: env.number("CPU", 0..=libc::CPU_SETSIZE as usize - 1)?,
            nap_us: env.number("NAP_US", 20..=1_000_000)?.unwrap_or(2_000),
            spin_us: env.number("SPIN_US", 0..=1_000_000)?.unwrap_or(20),
        };
        env.finish().map(|()| settings)
    }
}

/// Names here lack the prefix.
struct Environment {
    unread: BTreeMap<String, OsString>,
    known: Vec<&'static str>,
}

impl Environment {
    fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let set = variables.into_iter().filter(|(_, value)| !value.is_empty());
        let ours = set.filter_map(|(name, value)| {
            Some((name.to_string_lossy().strip_prefix(PREFIX)?.to_owned(), value))
        });
        Self { unread: ours.collect(), known: Vec::new() }
    }

    fn finish(self) -> Result<(), String> {
        let Some(name) = self.unread.keys().next() else { return Ok(()) };
        let known = self.known.join(", ");
        Err(format!("{PREFIX}{name} is no setting: unset it, or end its name in one of {known}"))
    }

    fn text(&mut self, name: &'static str) -> Option<OsString> {
        self.known.push(name);
        self.unread.remove(name)
    }

    fn model(&mut self, name: &'static str) -> Result<Option<&'static Model>, String> {
        let Some(text) = self.text(name) else { return Ok(None) };
        MODELS.iter().find(|model| text == model.architecture).map(Some).ok_or_else(|| {
            let choices = MODELS.each_ref().map(|model| model.architecture).join(" or ");
            format!("{PREFIX}{name} is {text:?}: set it to {choices}")
        })
    }

    fn number<T>(
        &mut self,
        name: &'static str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, String>
    where
        T: FromStr + PartialOrd + Display,
    {
        let Some(text) = self.text(name) else { return Ok(None) };
        let number = text.to_str().and_then(|text| text.parse().ok());
        number.filter(|number| range.contains(number)).map(Some).ok_or_else(|| {
            let (low, high) = range.into_inner();
            format!("{PREFIX}{name} is {text:?}: set it to a whole number from {low} to {high}")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings, String> {
        Settings::parse([(format!("{PREFIX}{name}").into(), value.into())])
    }

    #[test]
    fn a_misspelt_name_is_refused_with_the_right_ones() {
        let message = with("KERNEL_US", "2").unwrap_err();
        assert!(message.starts_with("RINGTRACE_SOFT_GPU_KERNEL_US is no setting"), "{message}");
        assert!(message.contains("COUNT, KERNEL_NS, ") && message.ends_with("SPIN_US"));
    }

    #[test]
    fn an_empty_value_is_the_default() {
        assert_eq!(with("COUNT", "").unwrap().gpus, 1);
    }

    #[test]
    fn a_bad_value_names_the_variable_and_its_range() {
        for value in ["0", "9", "-1", "two", "1.5", " 1", "99999999999999999999999"] {
            let expected =
                format!("{PREFIX}COUNT is {value:?}: set it to a whole number from 1 to 8");
            assert_eq!(with("COUNT", value).unwrap_err(), expected);
        }
    }
}
