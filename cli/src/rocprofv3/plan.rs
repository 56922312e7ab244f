//! From a command line and its jobs to the runs of the program, each with a trace of its own.

use super::flags::{AgentIndex, Flags, Format, Parsed};
use super::jobs::{self, Job};
use super::paths::Paths;
use crate::counters::Pass;
use crate::{DEFAULT_FOLDER, record, say, shell};
use anyhow::{Result, anyhow, ensure};
use ringtrace_analysis::export::rocprofv3::{Request, Style, Summary};
use ringtrace_demangle::Spelling;
use ringtrace_launch::{KernelChoice, NumberSet, Period, Schedule};
use ringtrace_trace::ProcessInfo;
use std::ffi::OsString;

/// A schedule that repeats faster would keep the recorder busy opening and closing windows.
const MIN_CYCLE_NS: u64 = 1_000_000;

/// One pass, as rocprofv3 counts them.
pub(super) struct Run {
    pub(super) record: record::Arguments,
    pub(super) flags: Flags,
    pub(super) request: Request,
    pub(super) paths: Paths,
    /// The flags that it came from.
    words: Vec<OsString>,
}

/// Each `--pmc` is a run, and then each job.
pub(super) fn runs(given: Parsed) -> Result<Vec<Run>> {
    let has_file = given.record.measure.input.is_some();
    let mut jobs = match &given.record.measure.input {
        Some(path) => jobs::read(path)?,
        None => vec![Job::default()],
    };
    if !given.counter_groups.is_empty() {
        let like_first = |counters: &Vec<String>| Job {
            words: jobs[0].words.clone(),
            counters: Some(counters.clone()),
            kernels: jobs[0].kernels.clone(),
            stem: "pass_",
        };
        let groups: Vec<_> = given.counter_groups.iter().map(like_first).collect();
        // A lone job with no counters only holds the settings.
        if jobs.len() == 1 && jobs[0].counters.is_none() {
            jobs.clear();
        }
        jobs.splice(..0, groups);
    }
    let is_numbered = jobs.len() > 1 || (has_file && jobs[0].counters.is_some());
    let to_run = |(job, number): (Job, usize)| {
        // Of a flag that is given twice, the last counts.
        let parsed = Parsed::from_words(&[job.words, given.words.clone()].concat());
        let parsed = parsed.map_err(|error| anyhow!("in job {number}: {}", cause(&error)))?;
        let folder = is_numbered.then(|| format!("{}{number}", job.stem));
        Run::new(parsed, job.counters.unwrap_or_default(), job.kernels, folder)
    };
    jobs.into_iter().zip(1..).map(to_run).collect()
}

/// Its first paragraph, without the usage that follows.
fn cause(error: &clap::Error) -> String {
    let text = error.to_string();
    let words = text.split("\n\n").next().unwrap_or_default().split_whitespace();
    words.skip(1).collect::<Vec<_>>().join(" ")
}

impl Run {
    /// `folder` is that of its files, within the output directory.
    pub(super) fn new(
        Parsed { mut words, mut record, flags, traced, .. }: Parsed,
        counters: Vec<String>,
        kernels: KernelChoice,
        folder: Option<String>,
    ) -> Result<Self> {
        words.truncate(words.len() - record.command.len());
        words.pop_if(|last| last == "--");
        if !counters.is_empty() {
            words.push(format!("--pmc={}", counters.join(",")).into());
        }

        let paths = Paths::new(&flags, folder.as_deref())?;
        record.output = match &record.named_output {
            Some(named) => named.join(folder.unwrap_or_default()),
            None => paths.known_folder().join(DEFAULT_FOLDER),
        };
        record.kept_variables = paths.variables();
        record.preloaded.clone_from(&flags.preload);
        record.windows.paused |= flags.selected_regions;
        record.windows.resumes_nest = flags.selected_regions_ref_count;
        record.windows.schedule = schedule(&flags)?;

        let measure = &mut record.measure;
        ensure!(
            !measure.att || counters.is_empty(),
            "--att cannot go with counters: run each alone"
        );
        measure.input = None;
        measure.pmc = counters;
        measure.kernels = kernel_choice(&flags, kernels, measure.att);
        let is_measuring = measure.is_wanted();
        let is_filtering =
            flags.kernel_include_regex.is_some() || flags.kernel_exclude_regex.is_some();
        if is_filtering && !is_measuring && flags.from_trace.is_none() {
            say("the kernel filters choose only what --pmc and --att measure, so every kernel is \
                 traced; `ringtrace report --kernel` and `export --kernel` choose later");
        }

        // With no flag for what to trace, `record`'s defaults are traced and shown.
        let mut hidden = Vec::new();
        if is_measuring || !record.trace.is_empty() || traced.kinds().next().is_some() {
            hidden = traced.hidden(&record.trace);
            let mut kinds: Vec<_> = traced.kinds().collect();
            // A fault says why the program died, so it is recorded in any case.
            kinds.push("fault");
            if is_measuring {
                // The ids of dispatches count every kernel.
                kinds.push("kernel");
            }
            if flags.kernel_rename {
                kinds.push("marker");
            }
            record.trace.extend(kinds.into_iter().map(String::from));
        }
        let request = request(&flags, hidden, record.measure.att);
        Ok(Self { record, flags, request, paths, words })
    }

    /// Checks the options. There are several passes of `record` if `--multi-pass` splits this one.
    pub(super) fn passes(&self) -> Result<Vec<Pass>> {
        let passes = record::plan(&self.record)?;
        // Later passes record only the kernels that they measure, and would number only those.
        ensure!(
            passes.len() == 1 || !self.record.measure.filters_kernels(),
            "with a kernel filter, the runs of --multi-pass would not agree on Dispatch_Id: give \
             each of the passes above a --pmc, line or job of its own"
        );
        Ok(passes)
    }

    /// Whether this launcher's rank, if it has one, is among those to trace.
    pub(super) fn is_for_this_rank(&self) -> bool {
        self.has_rank(self.paths.rank(None))
    }

    /// Under one launcher that has no rank, as with torchrun, its processes may have theirs.
    pub(super) fn is_for(&self, process: &ProcessInfo) -> bool {
        self.has_rank(self.paths.rank(None).or_else(|| self.paths.rank(Some(process))))
    }

    fn has_rank(&self, rank: Option<u32>) -> bool {
        let chosen = self.flags.profile_mpi_ranks.as_ref();
        chosen.zip(rank).is_none_or(|(chosen, rank)| chosen.admits(rank.into()))
    }

    /// The command that writes this run's files from its trace, for a shell.
    pub(super) fn command_to_redo(&self) -> String {
        let flags: Vec<_> = self.words.iter().map(shell::quoted).collect();
        let directory = shell::quoted(self.paths.directory());
        let trace = shell::quoted(&self.record.output);
        format!("ringtrace {} -d {directory} --from-trace {trace}", flags.join(" "))
    }
}

fn spelling(flags: &Flags) -> Spelling {
    match (flags.truncate_kernels, flags.mangled_kernels) {
        (true, _) => Spelling::Base,
        (false, true) => Spelling::Mangled,
        (false, false) => Spelling::Whole,
    }
}

/// `choice` is a text file's.
fn kernel_choice(flags: &Flags, mut choice: KernelChoice, is_thread_trace: bool) -> KernelChoice {
    choice.spelling = spelling(flags);
    choice.include = flags.kernel_include_regex.clone().unwrap_or(choice.include);
    choice.exclude = flags.kernel_exclude_regex.clone().unwrap_or_default();
    let runs = flags.kernel_iteration_range.iter().flat_map(|set| set.0.iter().cloned());
    choice.iterations = NumberSet(runs.collect());
    if is_thread_trace {
        choice.gpus = flags.att_gpu_index.clone().unwrap_or(choice.gpus);
        if choice.iterations.0.is_empty() {
            choice.iterations.0.push(1..=1);
        }
    }
    choice
}

fn schedule(flags: &Flags) -> Result<Option<Schedule>> {
    if flags.collection_period.is_empty() {
        return Ok(None);
    }
    ensure!(!flags.selected_regions, "--selected-regions cannot go with --collection-period");
    let ns = |time: f64| (time * flags.collection_period_unit.ns as f64) as u64;
    let mut periods = Vec::new();
    for &(delay, duration, repeats) in &flags.collection_period {
        let (delay_ns, duration_ns) = (ns(delay), ns(duration));
        ensure!(
            repeats == 1 || delay_ns.saturating_add(duration_ns) >= MIN_CYCLE_NS,
            "a --collection-period that repeats must take at least 1 ms in all"
        );
        periods.push(Period { delay_ns, duration_ns, repeats });
    }
    Ok(Some(Schedule(periods)))
}

fn request(flags: &Flags, hidden: Vec<&'static str>, thread_traces: bool) -> Request {
    let formats = flags.output_format.concat();
    let has_summary = flags.summary || flags.summary_per_domain || !flags.summary_groups.is_empty();
    let target = &flags.summary_output_file;
    let is_stream = ["stdout", "stderr"].iter().any(|name| target.eq_ignore_ascii_case(name));
    let summary = has_summary.then(|| Summary {
        per_domain: flags.summary_per_domain,
        groups: flags.summary_groups.clone(),
        overall: flags.summary,
        unit: flags.summary_units,
        file: (!is_stream).then(|| target.replace('/', "_")),
    });
    Request {
        style: Style {
            spelling: spelling(flags),
            renames_kernels: flags.kernel_rename,
            hidden,
            agents_by_type: flags.agent_index == AgentIndex::TypeRelative,
            tracks_by_queue: flags.group_by_queue,
            stats: flags.stats,
        },
        csv: formats.contains(&Format::Csv),
        json: formats.contains(&Format::Json),
        pftrace: formats.contains(&Format::Pftrace),
        rocpd: formats.contains(&Format::Rocpd) || formats.is_empty(),
        thread_traces,
        summary,
    }
}
