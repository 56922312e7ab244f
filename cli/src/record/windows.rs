//! The options of `record` that choose which part of a run is kept.

use super::spikes::parse_trigger;
use super::switch_in;
use ringtrace_analysis::snapshot::{Trigger, Watcher};
use ringtrace_launch::{MIN_QUOTA_BYTES, Schedule, parse_duration, parse_max_size, variable};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Arguments {
    /// Record nothing until `ringtrace attach` or roctxProfilerResume asks
    #[arg(long, env = variable::PAUSED, value_parser = switch_in(variable::PAUSED))]
    #[arg(default_value = "0", default_missing_value = "1")]
    pub(crate) paused: bool,

    /// Begin recording this long after the launch, such as 500ms, 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration, env = variable::DELAY)]
    delay: Option<Duration>,

    /// Stop recording after this long. The program runs on
    #[arg(long, value_name = "TIME", value_parser = parse_duration, env = variable::DURATION)]
    duration: Option<Duration>,

    /// Be a flight recorder: keep the trace under this size, such as 500M, by deleting the oldest records
    #[arg(long, value_name = "SIZE", value_parser = parse_max_size, env = variable::MAX_SIZE)]
    max_size: Option<u64>,

    /// Save the seconds around each range, graph replay or kernel that takes longer, such as
    /// 'decode_step>50ms'. It needs --max-size, and may be repeated
    #[arg(long, value_name = "NAME>TIME", value_parser = parse_trigger)]
    keep_when: Vec<Trigger>,

    /// In the place of a delay and a duration.
    #[arg(skip)]
    pub(crate) schedule: Option<Schedule>,

    /// Whether it takes as many of ROCTx's pauses as there were resumes to close the window.
    #[arg(skip)]
    pub(crate) resumes_nest: bool,
}

impl Arguments {
    /// `traced` is the list of `--trace`.
    pub(super) fn check(&self, traced: &str) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.paused || self.delay.or(self.duration).is_none(),
            "--paused cannot go with --delay or --duration: give the duration to `ringtrace attach`"
        );
        anyhow::ensure!(
            self.keep_when.is_empty() || self.max_size.is_some(),
            "--keep-when works with the flight recorder: add --max-size, such as --max-size 500M"
        );
        let has_names = |name: &str| matches!(name.trim(), "" | "all" | "kernel" | "marker");
        anyhow::ensure!(
            self.keep_when.is_empty() || traced.split(',').any(has_names),
            "--keep-when watches ranges, graphs and kernels: add marker or kernel to --trace"
        );
        Ok(())
    }

    /// The part of `--max-size` that is for snapshots.
    fn snapshot_bytes(&self) -> u64 {
        if self.keep_when.is_empty() { 0 } else { self.max_size.unwrap_or(0) / 4 }
    }

    /// `None` without `--keep-when`.
    pub(super) fn watcher(&self, folder: &Path, launch: &str) -> Option<Watcher> {
        let watcher = || Watcher::new(folder, launch, &self.keep_when, self.snapshot_bytes());
        (!self.keep_when.is_empty()).then(watcher)
    }

    pub(super) fn pass_to(&self, command: &mut Command) {
        let seconds = |time: Duration| time.as_secs_f64().to_string();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let for_recorder = |bytes: u64| (bytes - self.snapshot_bytes()).max(MIN_QUOTA_BYTES);
        let is_timed = self.delay.or(self.duration).is_some() || self.schedule.is_some();
        let settings = [
            (variable::PAUSED, self.paused.then(|| "1".into())),
            (variable::DELAY, self.delay.map(seconds)),
            (variable::DURATION, self.duration.map(seconds)),
            (variable::STARTED, is_timed.then(|| now.as_nanos().to_string())),
            (variable::SCHEDULE, self.schedule.as_ref().map(Schedule::encode)),
            (variable::NESTED_RESUMES, self.resumes_nest.then(|| "1".into())),
            (variable::MAX_SIZE, self.max_size.map(|bytes| for_recorder(bytes).to_string())),
        ];
        for (name, value) in settings {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }
}
