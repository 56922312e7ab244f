//! rocprofv3's common flags, so that a job script changes by one word.

use super::folder::Launch;
use crate::{DEFAULT_FOLDER, export, report, say};
use ringtrace_analysis::Filter;
use ringtrace_analysis::export::Format;
use ringtrace_trace::rank_from_environment;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(next_help_heading = "rocprofv3's flags, with which `record` may be left out")]
#[group(id = "rocprofv3")]
pub(super) struct Arguments {
    /// --trace kernel
    #[arg(long)]
    kernel_trace: bool,

    /// --trace hip
    #[arg(long)]
    hip_trace: bool,

    /// --trace hsa
    #[arg(long)]
    hsa_trace: bool,

    /// --trace marker
    #[arg(long)]
    marker_trace: bool,

    /// --trace copy
    #[arg(long)]
    memory_copy_trace: bool,

    /// --trace kernel,copy,alloc,scratch,hip,marker,rccl
    #[arg(short, long)]
    runtime_trace: bool,

    /// The same and hsa
    #[arg(short, long)]
    sys_trace: bool,

    /// Print the report on stderr when the program ends
    #[arg(long)]
    stats: bool,

    /// Export into the trace's folder when the program ends
    #[arg(long, value_name = "FORMAT", num_args = 1.., value_delimiter = ',', ignore_case = true)]
    output_format: Vec<OutputFormat>,

    /// The trace's folder; with -o, the folder that it is made in
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<PathBuf>,

    /// --kernel-regex
    #[arg(long, value_name = "REGEX", conflicts_with = "kernel_regex")]
    pub(super) kernel_include_regex: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    Csv,
    #[value(alias = "perfetto")]
    Pftrace,
    #[value(alias = "sqlite")]
    Rocpd,
}

/// Puts `record` before arguments that begin with one of its flags, as rocprofv3's do.
pub(crate) fn with_implied_record(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let first = arguments.get(1).and_then(|first| first.to_str()).unwrap_or("");
    if first.starts_with('-') && !["-h", "--help", "-V", "--version"].contains(&first) {
        arguments.insert(1, "record".into());
    }
    arguments
}

impl Arguments {
    /// What the flags add to `--trace`.
    pub(super) fn lists(&self) -> impl Iterator<Item = String> {
        let lists = [
            (self.kernel_trace, "kernel"),
            (self.hip_trace, "hip"),
            (self.hsa_trace || self.sys_trace, "hsa"),
            (self.marker_trace, "marker"),
            (self.memory_copy_trace, "copy"),
            (self.runtime_trace || self.sys_trace, "kernel,copy,alloc,scratch,hip,marker,rccl"),
        ];
        lists.into_iter().filter(|(given, _)| *given).map(|(_, list)| list.into())
    }

    /// The trace's folder, given that of `-o`.
    pub(super) fn folder(&self, output: Option<&Path>) -> PathBuf {
        match (&self.output_directory, output) {
            (Some(directory), Some(output)) => directory.join(output),
            (Some(directory), None) => directory.clone(),
            (None, output) => output.unwrap_or(Path::new(DEFAULT_FOLDER)).into(),
        }
    }

    pub(super) fn names_directory(&self) -> bool {
        self.output_directory.is_some()
    }

    /// Does what is asked for at the end, for this launch's processes alone: other ranks that
    /// share the folder may still be running, and see to their own.
    pub(super) fn conclude(&self, launch: &Launch, folder: &Path) {
        let own = || Filter::of_launch(&launch.id);
        let stem = rank_from_environment().map_or("results".into(), |rank| format!("rank{rank}"));
        for (asked, format, ending) in [
            (OutputFormat::Csv, Format::Csv, "_csv"),
            (OutputFormat::Pftrace, Format::Perfetto, ".pftrace"),
            (OutputFormat::Rocpd, Format::Sqlite, ".db"),
        ] {
            if self.output_format.contains(&asked) {
                let mut output = folder.join(format!("{stem}{ending}"));
                if output.exists() {
                    output = folder.join(format!("{stem}-{}{ending}", launch.id));
                }
                if let Err(error) = export::convert(folder, &own(), format, &output) {
                    say(format_args!("{error:#}; the trace is whole, so try `ringtrace export`"));
                }
            }
        }
        if self.stats
            && let Err(error) = report::show_on_stderr(folder, &own())
        {
            say(format_args!("{error:#}"));
        }
    }
}
