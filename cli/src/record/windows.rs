//! The options of `record` that choose which part of a run is kept.

use ringtrace_launch::{parse_duration, parse_max_size, variable};
use std::process::Command;
use std::time::{Duration, SystemTime};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Arguments {
    /// Record nothing until `ringtrace attach` or roctxProfilerResume asks
    #[arg(long, env = variable::PAUSED, value_parser = parse_switch)]
    #[arg(default_value = "0", default_missing_value = "1")]
    paused: bool,

    /// Begin recording this long after the launch, such as 500ms, 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = parse_duration, env = variable::DELAY)]
    delay: Option<Duration>,

    /// Stop recording after this long. The program runs on
    #[arg(long, value_name = "TIME", value_parser = parse_duration, env = variable::DURATION)]
    duration: Option<Duration>,

    /// Keep the folder under this size, such as 500M, by deleting the oldest records
    #[arg(long, value_name = "SIZE", value_parser = parse_max_size, env = variable::MAX_SIZE)]
    max_size: Option<u64>,
}

/// Only what the recorder itself takes.
fn parse_switch(text: &str) -> Result<bool, String> {
    match text {
        "0" | "1" => Ok(text == "1"),
        _ => Err(format!("set {} to 0 or 1", variable::PAUSED)),
    }
}

impl Arguments {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.paused || self.delay.or(self.duration).is_none(),
            "--paused cannot go with --delay or --duration: give the duration to `ringtrace attach`"
        );
        Ok(())
    }

    pub(super) fn pass_to(&self, command: &mut Command) {
        let seconds = |time: Duration| time.as_secs_f64().to_string();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let settings = [
            (variable::PAUSED, self.paused.then(|| "1".into())),
            (variable::DELAY, self.delay.map(seconds)),
            (variable::DURATION, self.duration.map(seconds)),
            (variable::STARTED, self.delay.or(self.duration).map(|_| now.as_nanos().to_string())),
            (variable::MAX_SIZE, self.max_size.map(|bytes| bytes.to_string())),
        ];
        for (name, value) in settings {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }
}
