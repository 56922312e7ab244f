//! Call stacks with their names, and the user's own line in each. `docs/stacks.md` gives the rules.

mod installed;
mod symbols;

use crate::schema::Line;
use installed::Installed;
use ringtrace_trace::Process;
use ringtrace_trace::catalog::{Frame, Module};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Stands at the outer end of a stack whose outer frames are missing.
pub(crate) const TRUNCATED: &str = "(outer frames missing)";

/// A function in a stack. A native frame has several where calls were inlined.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Location {
    /// Where no name is known, such as `libfoo.so+0x1a2b`.
    pub(crate) function: String,
    /// Empty if it is unknown.
    pub(crate) file: String,
    /// 0 if it is unknown.
    pub(crate) line: u32,
    /// The path of a native frame's program or library.
    pub(crate) module: Option<Arc<str>>,
    pub(crate) owner: Owner,
}

/// Whose code it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    User,
    /// An installed package or library.
    #[default]
    Library,
    /// What carries every call: ROCm's runtimes, the C library and the interpreter.
    Runtime,
}

/// Such as `slow_metric (train.py:28)`.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.function),
            line => write!(f, "{} ({}:{line})", self.function, file_name(&self.file)),
        }
    }
}

/// Such as `train.py:28`, or `main of solver` where only the function is known.
impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = file_name(&self.file);
        match self.line {
            Some(line) => write!(f, "{file}:{line}"),
            None if self.function.starts_with(&format!("{file}+0x")) => f.write_str(&self.function),
            None => write!(f, "{} of {file}", self.function),
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A frame's locations, from the innermost.
type Locations = Vec<Arc<Location>>;

/// What has been read from this machine's files. A trace's processes share it.
pub(crate) struct Sources(Mutex<Known>);

struct Known {
    installed: Installed,
    /// By a module without its id, and then by address.
    native: FxHashMap<Module, FxHashMap<u64, Locations>>,
    /// The paths of the user's modules that have changed or gone.
    lost: BTreeSet<String>,
}

impl Sources {
    /// A path that holds any of `own` is the user's, even if it is installed.
    pub(crate) fn new(own: &[String]) -> Self {
        let installed = Installed::except(own);
        Self(Mutex::new(Known { installed, native: FxHashMap::default(), lost: BTreeSet::new() }))
    }

    /// What qualifies the names that have been given so far.
    pub(crate) fn notes(&self) -> Vec<String> {
        let note = |path| {
            format!(
                "{path} has changed or gone since it was recorded, so its frames have offsets and \
                 no names"
            )
        };
        locked(&self.0).lost.iter().map(note).collect()
    }
}

/// The stacks of one process. Each file is read when a frame in it is first needed.
pub(crate) struct Stacks<'a> {
    process: Arc<Process>,
    sources: &'a Sources,
    lines: Mutex<FxHashMap<u32, Option<Arc<Line>>>>,
}

impl<'a> Stacks<'a> {
    pub(crate) fn new(process: Arc<Process>, sources: &'a Sources) -> Self {
        Self { process, sources, lines: Mutex::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.process.catalog().stack(1).is_none()
    }

    pub(crate) fn is_truncated(&self, stack: u32) -> bool {
        self.process.catalog().stack(stack).is_some_and(|stack| stack.truncated)
    }

    /// All of a stack, from the innermost.
    pub(crate) fn locations(&self, stack: u32) -> Locations {
        self.frames(stack).flat_map(|frame| self.resolve(frame)).collect()
    }

    /// The user's innermost line in a stack. Failing that, their innermost function.
    pub(crate) fn line(&self, stack: u32) -> Option<Arc<Line>> {
        if stack == 0 {
            return None;
        }
        locked(&self.lines).entry(stack).or_insert_with(|| self.find_line(stack)).clone()
    }

    fn find_line(&self, stack: u32) -> Option<Arc<Line>> {
        let catalog = self.process.catalog();
        // This spares reading the symbols of libraries, which can take seconds.
        let may_be_own = |frame: &&Frame| {
            let owner = |module| locked(&self.sources.0).installed.owner_of_module(module);
            catalog.module(frame.module).is_none_or(|module| owner(module) == Owner::User)
        };
        let locations = self.frames(stack).filter(may_be_own).flat_map(|frame| self.resolve(frame));
        let own: Vec<_> = locations.filter(|it| it.owner == Owner::User).collect();
        // Code from a string, such as `<string>`, is more often generated than the user's.
        let has_source = |it: &&Arc<Location>| it.line != 0 && !it.file.starts_with('<');
        let best = own.iter().find(has_source).or(own.first())?;
        let file = match &best.module {
            Some(path) if best.line == 0 => path,
            _ => best.file.as_str(),
        };
        let line = (best.line != 0).then_some(best.line);
        Some(Arc::new(Line { file: file.into(), line, function: best.function.clone() }))
    }

    fn frames(&self, stack: u32) -> impl Iterator<Item = &Frame> {
        let catalog = self.process.catalog();
        let ids = catalog.stack(stack).map_or(&[][..], |stack| &stack.frames);
        ids.iter().filter_map(|&id| catalog.frame(id))
    }

    fn resolve(&self, frame: &Frame) -> Locations {
        let catalog = self.process.catalog();
        let known = &mut *locked(&self.sources.0);
        if frame.module == 0 {
            let Frame { function, file, line, .. } = frame.clone();
            let owner = known.installed.owner_of_python(&file);
            return vec![Arc::new(Location { function, file, line, module: None, owner })];
        }
        let mut module = catalog.module(frame.module).cloned().unwrap_or_default();
        module.id = 0;
        if let Some(found) = known.native.get(&module).and_then(|it| it.get(&frame.address)) {
            return found.clone();
        }
        let frames = (1..).map_while(|id| catalog.frame(id));
        let addresses: Vec<_> =
            frames.filter(|it| it.module == frame.module).map(|it| it.address).collect();
        known.read(&module, &addresses);
        known.native[&module][&frame.address].clone()
    }
}

impl Known {
    fn read(&mut self, module: &Module, addresses: &[u64]) {
        let owner = self.installed.owner_of_module(module);
        let symbols = symbols::look_up(module, addresses).unwrap_or_else(|| {
            if owner == Owner::User {
                self.lost.insert(module.path.clone());
            }
            addresses.iter().map(|_| Vec::new()).collect()
        });
        let path = Arc::<str>::from(module.path.as_str());
        let known = self.native.entry(module.clone()).or_default();
        for (&address, mut symbols) in addresses.iter().zip(symbols) {
            if symbols.is_empty() {
                symbols.push(symbols::Symbol::default());
            }
            let locate = |symbol: symbols::Symbol| {
                let owner = match owner {
                    Owner::User => self.installed.owner_of_source(&symbol),
                    other => other,
                };
                let offset = || format!("{}+{address:#x}", file_name(&path));
                Arc::new(Location {
                    function: symbol.function.unwrap_or_else(offset),
                    file: symbol.file,
                    line: symbol.line,
                    module: Some(Arc::clone(&path)),
                    owner,
                })
            };
            known.insert(address, symbols.into_iter().map(locate).collect());
        }
    }
}
