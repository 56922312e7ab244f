//! Unwinding native frames by their `.eh_frame` tables, which needs no frame pointers.
//!
//! A frame's *base* is the stack pointer that its caller had before the call, which DWARF calls the
//! CFA. The tables are read once for each call site, into a [`Rule`] that the thread keeps.

use super::Fingerprint;
use super::modules::{Loaded, Module};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};
use ringtrace_core::catalog::{Frame, MAX_NATIVE_DEPTH};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A thread forgets its call sites once they are this many.
const MAX_SITES: usize = 1 << 15;

/// With `ulimit -s unlimited`, glibc says that the main thread's stack reaches down to the heap,
/// which then grows into that range. No heap comes this near to the stack's top.
const MAX_STACK_BYTES: usize = 64 << 30;

/// How to get from a frame to its caller's.
#[derive(Clone, Copy)]
enum Rule {
    /// The base is at an offset from `rsp` or `rbp`. The caller's `rbp` is kept at `saved_rbp` from
    /// the base, or is unchanged if that is 0.
    Caller { from_rbp: bool, offset: i32, saved_rbp: i32 },
    /// It is the thread's first frame.
    Outermost,
    /// It has no table, or one that needs other registers, as a signal's frame does.
    Unknown,
}

#[derive(Clone, Copy)]
struct Site {
    module: &'static Module,
    rule: Rule,
}

/// One thread's.
pub(super) struct Unwinder {
    /// The thread's stack, outside which nothing is read.
    bounds: Range<usize>,
    /// By an address within the call instruction.
    sites: FxHashMap<usize, Site>,
    /// Those of the latest walk, from the innermost.
    frames: Vec<(&'static Module, usize)>,
    is_truncated: bool,
}

impl Default for Unwinder {
    fn default() -> Self {
        Self {
            bounds: own_stack(),
            sites: FxHashMap::default(),
            frames: Vec::with_capacity(MAX_NATIVE_DEPTH),
            is_truncated: false,
        }
    }
}

impl Unwinder {
    /// In a thread that runs Python, it ends at the interpreter: Python's own frames tell the rest.
    #[inline(always)]
    pub(super) fn walk(&mut self, is_in_python: bool, fingerprint: &mut Fingerprint) {
        self.frames.clear();
        let is_whole = self.follow(is_in_python, fingerprint).is_some();
        self.is_truncated = !is_whole && !is_in_python;
        fingerprint.add(self.frames.len() as u64, self.is_truncated.into());
    }

    /// `None` if frames are missing.
    #[inline(always)]
    fn follow(&mut self, is_in_python: bool, fingerprint: &mut Fingerprint) -> Option<()> {
        let (mut address, mut rsp, mut rbp): (usize, usize, usize);
        // SAFETY: it only copies registers. The outputs are named so that none of them is `rbp`.
        unsafe {
            std::arch::asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") address, out("rcx") rsp, out("rdx") rbp,
                options(nomem, nostack, preserves_flags),
            );
        }
        if !self.bounds.contains(&rsp) {
            return None;
        }
        let live = rsp..self.bounds.end - size_of::<usize>() + 1;
        let word_at = |address: usize| {
            if !live.contains(&address) || !address.is_multiple_of(size_of::<usize>()) {
                return None;
            }
            // SAFETY: all from the stack pointer to the top of the thread's stack is mapped.
            Some(unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() })
        };
        let mut confirmed: *const Module = std::ptr::null();
        loop {
            let Site { module, rule } = match self.sites.get(&address) {
                Some(site) if std::ptr::eq(site.module, confirmed) => *site,
                Some(site) if site.module.confirm(address).is_some() => *site,
                _ => self.learn(address)?,
            };
            confirmed = module;
            if is_in_python && module.is_interpreter {
                return Some(());
            }
            if !module.is_left_out {
                if self.frames.len() == MAX_NATIVE_DEPTH {
                    return None;
                }
                self.frames.push((module, address));
                fingerprint.add(address as u64, module.id.into());
            }
            let Rule::Caller { from_rbp, offset, saved_rbp } = rule else {
                return matches!(rule, Rule::Outermost).then_some(());
            };
            let base = if from_rbp { rbp } else { rsp }.wrapping_add_signed(offset as isize);
            if base <= rsp {
                return None;
            }
            if saved_rbp != 0 {
                rbp = word_at(base.wrapping_add_signed(saved_rbp as isize))?;
            }
            address = word_at(base - size_of::<usize>())?.wrapping_sub(1);
            rsp = base;
        }
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, address: usize) -> Option<Site> {
        let loaded = Loaded::at(address)?;
        let site =
            Site { module: loaded.0, rule: read_rule(loaded, address).unwrap_or(Rule::Unknown) };
        if self.sites.len() == MAX_SITES {
            self.sites.clear();
        }
        self.sites.insert(address, site);
        Some(site)
    }

    pub(super) fn is_truncated(&self) -> bool {
        self.is_truncated
    }

    /// The frames of the latest walk.
    pub(super) fn describe(&self) -> impl Iterator<Item = Frame> {
        self.frames.iter().map(|&(module, address)| {
            let mut frame = Frame::default();
            frame.module = module.id;
            frame.address = address.wrapping_sub(module.bias) as u64;
            frame
        })
    }
}

fn read_rule(module: Loaded, address: usize) -> Option<Rule> {
    let header = module.eh_frame_header()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
    let header = EhFrameHdr::new(header, NativeEndian).parse(&bases, 8).ok()?;
    let tables_at = header.eh_frame_ptr().direct().ok()?;
    let tables = EhFrame::new(module.bytes_from(tables_at as usize)?, NativeEndian);
    let bases = bases.set_eh_frame(tables_at);
    let mut context = UnwindContext::new();
    let row = header
        .table()?
        .unwind_info_for_address(
            &tables,
            &bases,
            &mut context,
            address as u64,
            EhFrame::cie_from_offset,
        )
        .ok()?;
    match row.register(X86_64::RA) {
        Some(RegisterRule::Offset(-8)) => {}
        None | Some(RegisterRule::Undefined) => return Some(Rule::Outermost),
        Some(_) => return None,
    }
    let saved_rbp = match row.register(X86_64::RBP) {
        Some(RegisterRule::Offset(offset)) => offset.try_into().ok()?,
        None | Some(RegisterRule::SameValue) => 0,
        Some(_) => return None,
    };
    match *row.cfa() {
        CfaRule::RegisterAndOffset { register: base @ (X86_64::RSP | X86_64::RBP), offset } => {
            let offset = offset.try_into().ok()?;
            Some(Rule::Caller { from_rbp: base == X86_64::RBP, offset, saved_rbp })
        }
        _ => None,
    }
}

/// Empty if it is not known.
fn own_stack() -> Range<usize> {
    let mut start = std::ptr::null_mut();
    let mut bytes = 0;
    // SAFETY: the attributes are plain data, and are read and destroyed only once they are filled in.
    unsafe {
        let mut attributes: libc::pthread_attr_t = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut bytes);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    let end = start as usize + bytes;
    end - bytes.min(MAX_STACK_BYTES)..end
}
