//! The `RINGTRACE_SOFT_GPU_*` environment variables.

use std::ffi::OsString;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::OnceLock;

pub(crate) const MAX_GPUS: usize = 8;
const PREFIX: &str = "RINGTRACE_SOFT_GPU_";
const HOUR_NS: u64 = 3_600_000_000_000;

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) gpus: usize,
    pub(crate) kernel_ns: u64,
    pub(crate) workgroup_ns: u64,
    pub(crate) drift_ppm: i64,
    pub(crate) hide_vram: bool,
    pub(crate) driver_minor: u32,
    pub(crate) ledger: Option<PathBuf>,
    pub(crate) cpu: Option<usize>,
    pub(crate) spin_us: u64,
}

impl Settings {
    /// Reads the environment on first use. A bad value is reported once, and leaves no GPU.
    pub(crate) fn get() -> Option<&'static Self> {
        static SETTINGS: OnceLock<Option<Settings>> = OnceLock::new();
        let read = || Self::parse(&|name| std::env::var_os(name)).map_err(crate::complain).ok();
        SETTINGS.get_or_init(read).as_ref()
    }

    fn parse(lookup: &dyn Fn(&str) -> Option<OsString>) -> Result<Self, String> {
        let env = Environment(lookup);
        Ok(Self {
            gpus: env.number("COUNT", 1..=MAX_GPUS)?.unwrap_or(1),
            kernel_ns: env.number("KERNEL_NS", 0..=HOUR_NS)?.unwrap_or(2_000),
            workgroup_ns: env.number("WORKGROUP_NS", 0..=HOUR_NS)?.unwrap_or(20),
            drift_ppm: env.number("DRIFT_PPM", -100_000..=100_000)?.unwrap_or(0),
            hide_vram: env.number("HIDE_VRAM", 0..=1)? == Some(1),
            driver_minor: env.number("DRIVER_MINOR", 9..=15)?.unwrap_or(14),
            ledger: env.text("LEDGER").map(PathBuf::from),
            cpu: env.number("CPU", 0..=libc::CPU_SETSIZE as usize - 1)?,
            spin_us: env.number("SPIN_US", 0..=1_000_000)?.unwrap_or(20),
        })
    }
}

struct Environment<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Environment<'_> {
    fn text(&self, name: &str) -> Option<OsString> {
        self.0(&format!("{PREFIX}{name}")).filter(|value| !value.is_empty())
    }

    fn number<T>(&self, name: &str, range: RangeInclusive<T>) -> Result<Option<T>, String>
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
        Settings::parse(&|asked| (asked.strip_prefix(PREFIX) == Some(name)).then(|| value.into()))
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
