//! The options of `record` that ask for counters or a thread trace, checked and planned into
//! passes before anything is launched.

use super::input::CounterList;
use super::installs::{self, Installs};
use super::{DefinitionsFile, as_text, input, qualifiers};
use crate::{libraries, say};
use anyhow::{Context, Result, anyhow, bail, ensure};
use ringtrace_aql::aqlprofile::{
    CounterPackets, Gpu, LIBRARY_VARIABLE, Library, ThreadTraceOptions, check_trace_options,
};
use ringtrace_aql::counters::{Counter, Definitions, Event, Shape, plan_passes};
use ringtrace_launch::{KernelChoice, Measured, Measurement, parse_buffer_size, variable};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

const MAX_COUNTERS: usize = 1024;
/// Linux lets one variable hold 128 KiB.
const MAX_ENCODED_BYTES: usize = 127 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Counters and thread trace")]
#[command(group = clap::ArgGroup::new("measured").args(["pmc", "input", "att"]).multiple(true))]
pub(crate) struct MeasureArguments {
    /// Collect these hardware counters for each kernel, which then runs alone. `ringtrace counters` lists them
    #[arg(long, value_name = "A,B")]
    pub(crate) pmc: Vec<String>,

    /// Collect the counters on the `pmc:` lines of a rocprof input file
    #[arg(short, long, value_name = "FILE")]
    pub(crate) input: Option<PathBuf>,

    /// If the counters do not fit on the GPU at once, run the program once for each pass
    #[arg(long, requires = "measured", conflicts_with = "att")]
    multi_pass: bool,

    #[command(flatten)]
    file: DefinitionsFile,

    /// Measure only kernels whose mangled or demangled name contains a match
    #[arg(long, value_name = "REGEX", requires = "measured")]
    kernel_regex: Option<String>,

    /// Measure only the first N such kernels of each process
    #[arg(long, value_name = "N", requires = "measured")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    max_kernels: Option<u64>,

    /// Take a thread trace: record the instructions of each kernel, which then runs alone
    #[arg(long, conflicts_with_all = ["pmc", "input"])]
    pub(crate) att: bool,

    /// The compute unit to trace in each shader engine, 0 to 15 [default: 1]
    #[arg(long, value_name = "N", requires = "att", value_parser = number)]
    att_target_cu: Option<u32>,

    /// The SIMDs to trace in that unit: a mask on gfx9, and one SIMD's number on later GPUs [default: 0xf]
    #[arg(long, value_name = "N", requires = "att", value_parser = number)]
    att_simd_select: Option<u32>,

    /// The shader engines to trace, one bit for each [default: 0x1]
    #[arg(long, value_name = "MASK", requires = "att", value_parser = number)]
    att_shader_engine_mask: Option<u32>,

    /// The thread trace's buffer on the GPU, in bytes or with K, M or G, which are powers of 1024 [default: 96M]
    #[arg(long, value_name = "BYTES", requires = "att", value_parser = parse_buffer_size)]
    att_buffer_size: Option<u64>,

    /// The filters that only rocprofv3's command line has.
    #[arg(skip)]
    pub(crate) kernels: KernelChoice,
}

fn number(text: &str) -> Result<u32> {
    let parsed = match text.trim().to_lowercase().strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => text.trim().parse(),
    };
    parsed.map_err(|_| anyhow!("give a whole number of up to 32 bits, such as 3 or 0xf"))
}

/// What one run of the program is to measure.
#[derive(Default)]
pub(crate) struct Pass {
    measurement: String,
    link_folder: Option<PathBuf>,
}

impl Pass {
    pub(crate) fn pass_to(&self, command: &mut Command) {
        command.env(variable::MEASURE, &self.measurement);
        if let Some(folder) = &self.link_folder {
            let mut search = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
            if !search.is_empty() {
                search.push(":");
            }
            search.push(folder);
            command.env("LD_LIBRARY_PATH", search);
        }
    }
}

impl MeasureArguments {
    /// Those of each model of GPU that a program will find.
    pub(crate) fn definitions(&self, soft_gpu: bool) -> Result<Vec<Definitions>> {
        let installs = Installs::find(None);
        let load = |architecture: String| Ok(self.file.load(&installs, &architecture)?.0);
        super::architectures(soft_gpu)?.into_iter().map(load).collect()
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.att || !self.pmc.is_empty() || self.input.is_some()
    }

    /// Whether a launch may be passed over while a later one is measured.
    pub(crate) fn filters_kernels(&self) -> bool {
        let all = KernelChoice { spelling: self.kernels.spelling, ..KernelChoice::default() };
        self.kernel_regex.is_some() || self.kernels != all
    }

    /// Each run of the program. There is one even if nothing is measured.
    pub(crate) fn passes(&self, program: &OsStr, soft_gpu: bool) -> Result<Vec<Pass>> {
        if !self.is_wanted() {
            return Ok(vec![Pass::default()]);
        }
        let (names, kernels) = self.names_and_kernels()?;
        if self.input.is_some() && names.is_empty() {
            return Ok(vec![Pass::default()]);
        }
        let installs = Installs::find(Some(program));
        for (flag, pattern) in [
            ("--kernel-regex", &kernels.pattern),
            ("--kernel-include-regex", &kernels.include),
            ("--kernel-exclude-regex", &kernels.exclude),
        ] {
            if let Err(cause) = ringtrace_demangle::parse_pattern(pattern) {
                bail!("{flag} is wrong or too complex ({cause}); `\\` makes a sign plain text");
            }
        }
        let named = std::env::var_os(LIBRARY_VARIABLE).is_some_and(|path| !path.is_empty());
        let library = if soft_gpu && !named {
            Library::open(&libraries::SOFT_GPU.unpack()?)?
        } else {
            installs.library()?
        };
        let passes = if self.att {
            vec![self.thread_trace()?]
        } else {
            self.counters(&names, &library, &installs, soft_gpu)?
        };
        let link_folder = installs::link_folder(&library)?;
        let encode = |(pass, measured)| {
            let kernels = kernels.clone();
            let repeated = pass != 0;
            let text = Measurement { measured, kernels, repeated }.encode();
            let too_long =
                "--kernel-regex or the counters' definitions are too large: simplify them";
            ensure!(text.len() <= MAX_ENCODED_BYTES, too_long);
            Ok(Pass { measurement: text, link_folder: link_folder.clone() })
        };
        passes.into_iter().enumerate().map(encode).collect()
    }

    fn thread_trace(&self) -> Result<Measured> {
        let mut options = ThreadTraceOptions::default();
        options.target_cu = self.att_target_cu.unwrap_or(options.target_cu);
        options.simd = self.att_simd_select.unwrap_or(options.simd);
        options.buffer_bytes = self.att_buffer_size.unwrap_or(options.buffer_bytes);
        let mask = self.att_shader_engine_mask.unwrap_or(options.shader_engine_mask);
        options.shader_engine_mask = mask;
        check_trace_options(options)?;
        let bytes = options.buffer_bytes as u32;
        Ok(Measured::ThreadTrace([options.target_cu, options.simd, mask, bytes]))
    }

    /// What the options and the input file ask for together.
    fn names_and_kernels(&self) -> Result<(Vec<String>, KernelChoice)> {
        let mut names: Vec<_> = self.pmc.iter().flat_map(|list| input::names(list)).collect();
        let mut kernels = self.kernels.clone();
        if let Some(path) = &self.input {
            let read = input::read_text(path).and_then(|text| CounterList::parse(&text));
            let list = read.with_context(|| format!("cannot use {}", path.display()))?;
            names.extend(list.lines.concat());
            kernels = list.kernels;
        }
        kernels.pattern = self.kernel_regex.clone().unwrap_or_default();
        kernels.max = self.max_kernels;
        let (mut names, on_device): (Vec<_>, Vec<_>) =
            names.iter().map(|written| qualifiers::plain_name(written)).unzip();
        if on_device.contains(&true) {
            say("`:device=` is not followed, so every GPU is counted; use ROCR_VISIBLE_DEVICES");
        }
        let mut seen = BTreeSet::new();
        names.retain(|name| seen.insert(name.clone()));
        ensure!(names.len() <= MAX_COUNTERS, "at most {MAX_COUNTERS} counters can be asked for");
        Ok((names, kernels))
    }

    fn counters(
        &self,
        names: &[String],
        library: &Library,
        installs: &Installs,
        soft_gpu: bool,
    ) -> Result<Vec<Measured>> {
        ensure!(!names.is_empty(), "--pmc names no counter: `ringtrace counters` lists them");
        let mut models = Vec::new();
        let mut refusals = Vec::new();
        for architecture in super::architectures(soft_gpu)? {
            match Model::new(library, self.file.load(installs, &architecture)?.0, names) {
                Ok(model) => models.push(model),
                Err(error) => refusals.push(error),
            }
        }
        // Beside the GPU that matters there is often a small one that has no counters.
        let Some(first) = models.first() else { return Err(refusals.remove(0)) };
        for error in &refusals {
            say(format_args!("some GPUs will not be counted: {error}"));
        }

        let passes = plan(&models)?;
        let names_in = |pass: &[usize]| -> Vec<_> {
            pass.iter().map(|&at| first.counters[at].name.clone()).collect()
        };
        if passes.len() > 1 {
            say(format_args!("these counters need {} passes:", passes.len()));
            for (pass, number) in passes.iter().zip(1..) {
                say(format_args!("  pass {number}: --pmc {}", names_in(pass).join(",")));
            }
            if !self.multi_pass {
                bail!(
                    "each pass runs the program again, with all its side effects: give \
                     --multi-pass to allow that, or record one pass"
                );
            }
        }
        let measured = |pass: &Vec<usize>| {
            let texts: Result<String> = models.iter().map(|model| model.checked(pass)).collect();
            Ok(Measured::Counters(names_in(pass), texts?))
        };
        passes.iter().map(measured).collect()
    }
}

/// A model of GPU that has all the counters.
struct Model {
    gpu: Gpu,
    definitions: Definitions,
    counters: Vec<Counter>,
}

impl Model {
    fn new(library: &Library, mut definitions: Definitions, names: &[String]) -> Result<Self> {
        names.iter().try_for_each(|name| qualifiers::define_instance(&mut definitions, name))?;
        let counters: Result<_, _> = names.iter().map(|it| definitions.find(it).cloned()).collect();
        let counters = counters?;
        let gpu = Gpu::register(library, Shape::nominal(definitions.architecture()))?;
        Ok(Self { gpu, definitions, counters })
    }

    /// The definitions that a pass needs, once aqlprofile has shown that it can build its packets.
    fn checked(&self, pass: &[usize]) -> Result<String> {
        let counters: Vec<_> = pass.iter().map(|&at| &self.counters[at]).collect();
        CounterPackets::try_out(&self.gpu, &self.definitions, &counters)?;
        Ok(as_text(&self.definitions, &counters))
    }
}

/// Passes that fit on every model, as indices in their lists of counters.
fn plan(models: &[Model]) -> Result<Vec<Vec<usize>>> {
    let mut seen = BTreeSet::new();
    let mut indices: Vec<_> = (0..models[0].counters.len()).collect();
    indices.retain(|&at| seen.insert(&models[0].counters[at].name));
    let mut needs = Vec::new();
    for &at in &indices {
        let mut events = BTreeSet::new();
        for (number, model) in models.iter().enumerate() {
            let own = |event: Event| Event { block: format!("{number} {}", event.block), ..event };
            events.extend(model.definitions.events(&model.counters[at])?.into_iter().map(own));
        }
        needs.push((models[0].counters[at].name.as_str(), events));
    }
    let plan = plan_passes(&needs, |block| {
        let (number, block) = block.split_once(' ').unwrap_or_default();
        models[number.parse().unwrap_or(0)].gpu.registers(block)
    })?;
    if !plan.is_fewest {
        say("there are too many ways to share these counters out, so fewer passes may be possible");
    }
    let in_list = |pass: Vec<usize>| pass.into_iter().map(|at| indices[at]).collect();
    Ok(plan.passes.into_iter().map(in_list).collect())
}
