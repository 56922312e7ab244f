//! What the `ringtrace` command and the recorder agree on: the variables that configure a
//! recording, the units in them, what is to be measured, and how `ringtrace attach` asks for a
//! recording window.

pub mod attach;
mod measurement;
mod numbers;
mod schedule;
mod units;
pub mod variable;

pub use measurement::{KernelChoice, Measured, Measurement};
pub use numbers::NumberSet;
pub use schedule::{Period, Schedule};
pub use units::{
    MIN_QUOTA_BYTES, parse_buffer_size, parse_duration, parse_kib, parse_max_size, parse_switch,
};

use std::path::PathBuf;

/// Where ring folders go: [`variable::RING_DIR`], or else `/dev/shm`.
pub fn ring_parent() -> PathBuf {
    let chosen = std::env::var_os(variable::RING_DIR).filter(|path| !path.is_empty());
    chosen.map_or("/dev/shm".into(), PathBuf::from)
}
