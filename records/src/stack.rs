//! Call stacks as the catalog holds them. A record names a [`Stack`], which lists [`Frame`]s, and a
//! native frame lies in a [`Module`].

/// The most stacks that a process has. Work from any further one gets none.
pub const MAX_STACKS: usize = 1 << 16;
/// The most frames that its stacks have between them.
pub(crate) const MAX_FRAMES: usize = 1 << 18;
/// The most native frames of one stack. They are its innermost.
pub const MAX_NATIVE_DEPTH: usize = 64;
/// The most Python frames of one stack, likewise.
pub const MAX_PYTHON_DEPTH: usize = 128;

/// Where a thread was when it made a call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Stack {
    /// Its number in records, from 1.
    pub id: u32,
    /// The [`Frame::id`] of each frame, from the innermost outwards.
    pub frames: Vec<u32>,
    /// Its outer frames are missing: it was too deep, or could not be followed any further.
    pub truncated: bool,
}

/// One call in a stack: a line of Python, or an address in a module.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// Its number in stacks, from 1.
    pub id: u32,
    /// For a native frame, the [`Module::id`]. For one of Python's, 0.
    pub module: u32,
    /// For a native frame, an address within the call instruction, as the module's file numbers it.
    pub address: u64,
    /// For one of Python's, the function's name.
    pub function: String,
    /// For one of Python's, the source file.
    pub file: String,
    /// For one of Python's, the line, or 0 if its instruction has none.
    pub line: u32,
}

/// A program or shared library that a stack passes through.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Module {
    /// Its number in frames, from 1.
    pub id: u32,
    /// Where its file was.
    pub path: String,
    /// Its GNU build id, or empty if it was linked without one.
    pub build_id: Vec<u8>,
    /// For one with no build id, its file's size. 0 if that file was gone already.
    pub bytes: u64,
    /// For one with no build id, when its file was last changed, in nanoseconds since 1970.
    pub modified_ns: u64,
    /// It holds the Python interpreter.
    pub is_interpreter: bool,
}

impl Module {
    /// Its build id in hexadecimal.
    pub fn build_id_text(&self) -> String {
        self.build_id.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
