//! Kernels' names as `c++filt` spells them. The command and the recorder both use this, so a name
//! that a report shows is the name that a pattern is matched against.
//!
//! The grammar is that of the Itanium C++ ABI. rocprofv3's scripts match on GNU's spelling, which no
//! crate gives, and GNU's own demangler refuses a symbol of over 1,024 bytes.

#![forbid(unsafe_code)]

mod parse;
mod pattern;
mod print;
mod tree;

pub use pattern::{name_matches, parse_pattern, symbol_matches};

/// A name stays mangled if it, or what it expands to, is longer. A short symbol can refer back to
/// itself often enough to fill any memory.
pub const MAX_NAME_BYTES: usize = 1 << 20;

/// Of the parser's or the printer's calls. A level of templates takes up to four.
const MAX_DEPTH: usize = 20_000;

const MIN_FREE_STACK_BYTES: usize = 32 << 10;
const NEW_STACK_BYTES: usize = 1 << 20;

/// How much of a name is given. The examples are of one kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spelling {
    /// `void lib::scale<float>(float*)`
    #[default]
    Whole,
    /// `lib::scale<float>`
    Brief,
    /// `scale`
    Base,
    /// `_ZN3lib5scaleIfEEvPT_`
    Mangled,
}

impl Spelling {
    /// The name that `symbol` stands for, or the symbol itself if it is no C++ one.
    pub fn of(self, symbol: &str) -> String {
        if self == Self::Mangled || symbol.len() > MAX_NAME_BYTES {
            return symbol.into();
        }
        let name = parse::symbol(symbol).and_then(|tree| print::name(&tree, self));
        name.unwrap_or_else(|| symbol.into())
    }
}

/// Runs `work` on a new stack. Demangle inside this on a thread of the traced program: that may be
/// running a fiber, and the end of a fiber's stack cannot be found.
pub fn on_own_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::grow(NEW_STACK_BYTES, work)
}

/// Runs one level of a recursion, on a new stack if the current one is nearly used up.
fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(MIN_FREE_STACK_BYTES, NEW_STACK_BYTES, level)
}
