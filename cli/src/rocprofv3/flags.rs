//! rocprofv3's grammar. The flags of `record` are part of it, and some of them change their form.

use super::{domains, lacking};
use crate::record;
use clap::builder::Resettable;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Args, Command, FromArgMatches, ValueEnum};
use regex_lite::Regex;
use ringtrace_analysis::export::rocprofv3::Unit;
use ringtrace_launch::NumberSet;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "rocprofv3's files")]
pub(super) struct Flags {
    /// How the files' names begin. It may hold placeholders, such as %pid% or %rank%
    #[arg(short = 'o', long, value_name = "NAME", env = "ROCPROF_OUTPUT_FILE_NAME")]
    #[arg(default_value = "%hostname%/%pid%")]
    pub(super) output_file: PathBuf,

    /// The files' folder, which also gets the trace, as ringtrace-out. It may hold placeholders
    #[arg(short = 'd', long, value_name = "DIR", env = "ROCPROF_OUTPUT_PATH", default_value = ".")]
    pub(super) output_directory: PathBuf,

    /// The files' formats: any of rocpd, csv, json and pftrace
    #[arg(short = 'f', long, value_name = "FORMAT", env = "ROCPROF_OUTPUT_FORMAT")]
    #[arg(action = ArgAction::Set, num_args = 1.., default_value = "rocpd")]
    #[arg(value_parser = parse_formats)]
    pub(super) output_format: Vec<Formats>,

    /// Run nothing, and write the files of this trace
    #[arg(long, value_name = "DIR", conflicts_with = "command")]
    pub(super) from_trace: Option<PathBuf>,

    /// Add statistics to CSV and JSON, and print the report on stderr
    #[arg(long)]
    pub(super) stats: bool,

    /// Print a summary: a table of the durations of all kernels, calls and copies
    #[arg(short = 'S', long)]
    pub(super) summary: bool,

    /// Print a summary for each domain, such as KERNEL_DISPATCH or HIP_RUNTIME_API
    #[arg(short = 'D', long)]
    pub(super) summary_per_domain: bool,

    /// For each pattern, print a summary of the domains that match it
    #[arg(long, value_name = "REGEX", action = ArgAction::Set, num_args = 1..)]
    #[arg(value_parser = |text: &str| Regex::new(&format!("^(?:{text})$")))]
    pub(super) summary_groups: Vec<Regex>,

    /// Where summaries go: stderr, stdout or a file of this name
    #[arg(long, value_name = "NAME", default_value = "stderr")]
    pub(super) summary_output_file: String,

    /// The unit of time in summaries: sec, msec, usec or nsec
    #[arg(short = 'u', long, value_name = "UNIT", value_parser = parse_unit, default_value = "nsec")]
    pub(super) summary_units: Unit,

    /// Leave kernels' names mangled
    #[arg(short = 'M', long)]
    pub(super) mangled_kernels: bool,

    /// Shorten kernels' names, by leaving out scopes, template arguments and parameters
    #[arg(short = 'T', long)]
    pub(super) truncate_kernels: bool,

    /// Name each kernel after the ROCTx range in which it was launched
    #[arg(long)]
    pub(super) kernel_rename: bool,

    /// Give the timeline a track for each queue, and not for each stream
    #[arg(long)]
    pub(super) group_by_queue: bool,

    /// How GPUs are numbered
    #[arg(short = 'A', long, value_name = "HOW", default_value = "relative")]
    pub(super) agent_index: AgentIndex,

    /// List the hardware counters
    #[arg(short = 'L', long)]
    pub(super) list_avail: bool,

    /// Measure only kernels whose name contains a match
    #[arg(long, value_name = "REGEX", help_heading = FILTERS)]
    pub(super) kernel_include_regex: Option<String>,

    /// Do not measure kernels whose name contains a match
    #[arg(long, value_name = "REGEX", help_heading = FILTERS)]
    pub(super) kernel_exclude_regex: Option<String>,

    /// Measure only these launches of each kernel, from 1, such as [1,3-5]
    #[arg(long, value_name = "LIST", action = ArgAction::Set, num_args = 1.., help_heading = FILTERS)]
    pub(super) kernel_iteration_range: Vec<NumberSet>,

    /// Take a thread trace only on these GPUs
    #[arg(long, value_name = "LIST", help_heading = FILTERS)]
    pub(super) att_gpu_index: Option<NumberSet>,

    /// Wait for DELAY and record for TIME, and do that REPEATS times, or with 0 for ever
    #[arg(short = 'P', long, value_name = "DELAY:TIME:REPEATS", value_parser = parse_period)]
    #[arg(action = ArgAction::Set, num_args = 1.., help_heading = FILTERS)]
    #[arg(conflicts_with_all = ["delay", "duration", "paused"])]
    pub(super) collection_period: Vec<(f64, f64, u64)>,

    /// The unit of DELAY and TIME: hour, min, sec, msec, usec or nsec
    #[arg(long, value_name = "UNIT", value_parser = parse_unit, default_value = "sec")]
    #[arg(help_heading = FILTERS)]
    pub(super) collection_period_unit: Unit,

    /// Record only between roctxProfilerResume and roctxProfilerPause
    #[arg(long, help_heading = FILTERS)]
    pub(super) selected_regions: bool,

    /// Let those calls nest, so that recording stops when each resume has had its pause
    #[arg(long, help_heading = FILTERS)]
    pub(super) selected_regions_ref_count: bool,

    /// Trace only these ranks, such as 0,4-7
    #[arg(long, value_name = "LIST", env = "ROCPROF_MPI_RANKS", help_heading = FILTERS)]
    pub(super) profile_mpi_ranks: Option<NumberSet>,

    /// The variable that holds a process's rank
    #[arg(long, value_name = "NAME", help_heading = FILTERS)]
    pub(super) mpi_world_rank_variable: Option<String>,

    /// The variable that holds the number of ranks
    #[arg(long, value_name = "NAME", help_heading = FILTERS)]
    pub(super) mpi_world_size_variable: Option<String>,

    /// Put these libraries first in the program's LD_PRELOAD
    #[arg(long, value_name = "LIBRARY", env = "ROCPROF_PRELOAD", num_args = 0..)]
    #[arg(help_heading = "Options")]
    pub(super) preload: Vec<OsString>,
}

const FILTERS: &str = "rocprofv3's filters";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Csv,
    Json,
    #[value(alias = "perfetto")]
    Pftrace,
    #[value(alias = "sqlite")]
    Rocpd,
}

/// Those in one word.
pub(super) type Formats = Vec<Format>;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum AgentIndex {
    Absolute,
    Relative,
    TypeRelative,
}

fn parse_formats(text: &str) -> Result<Formats, &'static str> {
    let names = text.split([' ', '\t', ',', ';', ':']).filter(|name| !name.is_empty());
    let parse = |name: &str| match Format::from_str(name, true) {
        Ok(format) => Ok(format),
        Err(_) if name.eq_ignore_ascii_case("otf2") => {
            Err("ringtrace does not write OTF2: use pftrace for a timeline")
        }
        Err(_) => Err("choose from csv, json, pftrace and rocpd, and put `--` before the program"),
    };
    names.map(parse).collect()
}

fn parse_unit(text: &str) -> Result<Unit, &'static str> {
    const S: u64 = 1_000_000_000;
    let units = [
        ("hour", 3600 * S),
        ("min", 60 * S),
        ("sec", S),
        ("msec", S / 1000),
        ("usec", 1000),
        ("nsec", 1),
    ];
    let found = units.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(name, ns)| Unit { name, ns }).ok_or("choose hour, min, sec, msec, usec or nsec")
}

fn parse_period(text: &str) -> Result<(f64, f64, u64), &'static str> {
    let time = |part: &str| part.parse().ok().filter(|time| (0.0..f64::INFINITY).contains(time));
    let parts: Vec<_> = text.split(':').map(str::trim).collect();
    if let [delay, duration, repeats] = parts[..]
        && let (Some(delay), Some(duration), Ok(repeats)) =
            (time(delay), time(duration), repeats.parse())
    {
        return Ok((delay, duration, repeats));
    }
    Err("give a delay, a duration and a count of repeats, such as 10:5:1")
}

/// Any other word after a switch is most likely the program.
fn parse_truth(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "y" | "yes" | "t" | "true" | "on" | "1" => Ok(true),
        "n" | "no" | "f" | "false" | "off" | "0" => Ok(false),
        _ => Err("put `--` before the program, or give true or false"),
    }
}

/// A flag that may have a truth value after it.
pub(super) fn switch(flag: Arg) -> Arg {
    let flag = flag.action(ArgAction::Set).num_args(0..=1).default_missing_value("true");
    flag.value_name("BOOL").value_parser(parse_truth)
}

pub(super) fn command() -> Command {
    let version = Arg::new("version").short('v').long("version").action(ArgAction::Version);
    let command = record::Arguments::augment_args(Command::new("ringtrace"))
        .mut_arg("output", |it| {
            it.short(None).help("The trace's folder [default: ringtrace-out, in that of -d]")
        })
        .mut_arg("command", |it| it.required(false))
        .mut_arg("input", |it| {
            it.help("Run the jobs of a text, YAML or JSON file, a pass for each")
        })
        .mut_arg("pmc", |it| it.num_args(0..).value_name("COUNTER"))
        .mut_arg("counter_defs", |it| it.short('E').visible_alias("extra-counters"))
        .mut_arg("att", |it| it.visible_alias("advanced-thread-trace"));
    // A job may switch thread trace off, and still have its settings.
    let command = Flags::augment_args(command).mut_args(|mut flag| {
        if flag.get_id().as_str().starts_with("att") {
            flag = flag.requires(Resettable::Reset).conflicts_with(Resettable::Reset);
        }
        if matches!(flag.get_action(), ArgAction::SetTrue) && !is_ours(&flag) {
            flag = switch(flag).default_value("false").hide_default_value(true);
        }
        crate::without_empty_variable(flag)
    });
    command
        .about("Traces a program, and leaves the files that rocprofv3 would")
        .override_usage("ringtrace [FLAGS] -- PROGRAM [ARGS...]")
        .version(env!("CARGO_PKG_VERSION"))
        .disable_version_flag(true)
        .arg(version.help("Print ringtrace's version").help_heading("Options"))
        .args(domains::flags())
        .args(lacking::flags())
        .args_override_self(true)
        .arg_required_else_help(true)
        .no_binary_name(true)
}

/// Whether rocprofv3 lacks it.
fn is_ours(flag: &Arg) -> bool {
    flag.get_id() != "att"
        && record::Arguments::augment_args(Command::new("record"))
            .get_arguments()
            .any(|own| own.get_id() == flag.get_id())
}

/// The flag that has this long name.
pub(super) fn find<'a>(command: &'a Command, long: &str) -> Option<&'a Arg> {
    let has_alias = |flag: &Arg| flag.get_all_aliases().is_some_and(|all| all.contains(&long));
    command.get_arguments().find(|flag| flag.get_long() == Some(long) || has_alias(flag))
}

pub(super) fn usage_error(message: impl std::fmt::Display) -> clap::Error {
    command().error(ErrorKind::InvalidValue, message)
}

/// A command line, perhaps with a job's settings before it.
pub(super) struct Parsed {
    pub(super) words: Vec<OsString>,
    pub(super) record: record::Arguments,
    pub(super) flags: Flags,
    pub(super) traced: domains::Traced,
    /// The words after each `--pmc`.
    pub(super) counter_groups: Vec<Vec<String>>,
    /// Whether `-o` or `-d` was given.
    pub(super) names_files: bool,
}

impl Parsed {
    pub(super) fn from_words(words: &[OsString]) -> Result<Self, clap::Error> {
        let found = command().try_get_matches_from(words)?;
        lacking::refuse(&found).map_err(usage_error)?;
        let groups = found.get_occurrences::<String>("pmc").into_iter().flatten();
        let is_given = |id| found.value_source(id) != Some(clap::parser::ValueSource::DefaultValue);
        Ok(Self {
            words: words.into(),
            record: record::Arguments::from_arg_matches(&found)?,
            flags: Flags::from_arg_matches(&found)?,
            traced: domains::Traced::of(&found),
            counter_groups: groups.map(|group| group.cloned().collect()).collect(),
            names_files: is_given("output_file") || is_given("output_directory"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Parsed, String> {
        let words: Vec<_> = line.split(' ').map(OsString::from).collect();
        Parsed::from_words(&words).map_err(|error| error.to_string())
    }

    #[test]
    fn words_after_a_flag_are_its_values() {
        let line = "--pmc A B --stats TRUE -T no -fCSV --pmc C --att=0 --soft-gpu -- ./app -d 1";
        let parsed = parse(line).unwrap();
        assert_eq!(parsed.counter_groups, [vec!["A", "B"], vec!["C"]]);
        assert!(parsed.flags.stats && !parsed.flags.truncate_kernels && !parsed.names_files);
        assert!(parsed.flags.output_format == [[Format::Csv]] && !parsed.record.measure.att);
        assert_eq!(parsed.record.command, ["./app", "-d", "1"]);
    }

    #[test]
    fn a_program_after_a_switch_gets_the_remedy() {
        let refusal = parse("--kernel-trace ./app").err().unwrap();
        assert!(refusal.contains("put `--` before the program"), "{refusal}");
    }

    #[test]
    fn what_we_lack_is_refused_by_name_unless_it_is_off() {
        let refusal = |flags: &str| parse(&format!("{flags} -- ./app")).err().unwrap_or_default();
        assert!(refusal("--att --att-activity 8").contains("--att-activity: "));
        assert!(refusal("--attach 12").contains("ringtrace attach"));
        assert!(refusal("-f csv otf2").contains("use pftrace"));
        assert!(refusal("--perfetto-backend system").contains("--perfetto-backend"));
        assert_eq!(
            refusal("--kokkos-trace false --perfetto-backend inprocess --log-level info"),
            ""
        );
    }

    #[test]
    fn the_manual_names_every_flag_of_rocprofv3s() {
        let manual = include_str!("../../../docs/rocprofv3.md");
        for flag in command().get_arguments().filter(|flag| !is_ours(flag)) {
            let name = format!("`--{}", flag.get_long().unwrap());
            assert!(
                ["`", " "].iter().any(|end| manual.contains(&format!("{name}{end}"))),
                "{name}"
            );
        }
    }
}
