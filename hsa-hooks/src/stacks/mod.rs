//! Taking the calling thread's stack. `docs/stacks.md` gives the rules and the limits.
//!
//! Each thread walks its [`native`] and [`python`] frames and hashes what it sees. A hash that the
//! thread has met before gives the stack's number at once. Only a new one reads names, and goes to
//! the catalog, where equal stacks of all threads get one number.

mod modules;
mod native;
mod python;

use ringtrace_core::catalog::{Definition, MAX_STACKS, Stack};
use ringtrace_core::{KeepErrno, catch_panic, define, is_untraced, live_catalog};
use ringtrace_core::{stacks_are_wanted, update_scope, warn};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// A thread forgets the stacks that it knows once they are this many.
const MAX_KNOWN: usize = 1 << 16;

/// Looks up what a walk needs of the loader, so that no walk has to. It comes before any context
/// that wants stacks starts.
pub fn prepare_stacks() {
    let _errno = KeepErrno::save();
    modules::prepare();
    python::prepare();
}

/// While this lives, its thread's work has the stack from which it was made.
pub(crate) struct StackScope {
    outer: u32,
}

impl StackScope {
    /// `None` if nobody wants stacks.
    #[inline(always)]
    pub(crate) fn enter() -> Option<Self> {
        if stacks_are_wanted() { Self::take() } else { None }
    }

    #[cold]
    #[inline(never)]
    fn take() -> Option<Self> {
        let stack = capture();
        update_scope(|scope| Self { outer: std::mem::replace(&mut scope.stack, stack) })
    }
}

impl Drop for StackScope {
    #[inline(never)]
    fn drop(&mut self) {
        update_scope(|scope| scope.stack = self.outer);
    }
}

/// The stack for work whose scope has `inherited`: that of the call around it, or else its own.
#[inline(always)]
pub(crate) fn inherited_or_own(inherited: u32) -> u32 {
    if stacks_are_wanted() && inherited == 0 { capture() } else { inherited }
}

#[derive(Default)]
struct Walker {
    native: native::Unwinder,
    /// The stacks' numbers, by their fingerprints.
    known: FxHashMap<u64, u32>,
}

thread_local!(static WALKER: RefCell<Walker> = RefCell::default());

/// The number of the calling thread's stack. It is 0 in a signal handler that has interrupted a
/// walk, and once the thread's destructors have run.
#[cold]
#[inline(never)]
fn capture() -> u32 {
    if is_untraced() {
        return 0;
    }
    let _errno = KeepErrno::save();
    let walk = |walker: &RefCell<Walker>| walker.try_borrow_mut().map_or(0, |mut it| it.walk());
    catch_panic(|| WALKER.try_with(walk).unwrap_or(0)).unwrap_or(0)
}

impl Walker {
    #[inline(always)]
    fn walk(&mut self) -> u32 {
        let mut fingerprint = Fingerprint::default();
        let python = python::walk(&mut fingerprint);
        self.native.walk(python.depth != 0, &mut fingerprint);
        match self.known.get(&fingerprint.0) {
            Some(&stack) => stack,
            None => self.learn(python, fingerprint),
        }
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, python: python::Walk, fingerprint: Fingerprint) -> u32 {
        let Some(python_frames) = python::describe(python) else { return 0 };
        let frames = self.native.describe().chain(python_frames);
        let mut stack = Stack::default();
        stack.frames = define(frames.map(Definition::Frame));
        stack.truncated = self.native.is_truncated() || python.is_truncated;
        if stack.frames.is_empty() {
            return 0;
        }
        let mut number = 0;
        if !stack.frames.contains(&0) {
            number = define([Definition::Stack(stack)])[0];
        }
        if number == 0 {
            let is_by_count = live_catalog().stack(MAX_STACKS as u32).is_some();
            let what = if is_by_count { "call stacks" } else { "frames in its call stacks" };
            warn(&format!("the process has too many different {what}, so new ones are left out"));
        }
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(fingerprint.0, number);
        number
    }
}

/// A hash of all that tells one stack from another. With the most stacks that a thread can know,
/// the chance that two share one is about 1 in 10 billion.
#[derive(Clone, Copy, Default)]
struct Fingerprint(u64);

impl Fingerprint {
    #[inline(always)]
    fn add(&mut self, first: u64, second: u64) {
        // Digits of pi. They keep a factor from being zero, since no address or count comes near.
        let product = u128::from(self.0 ^ first ^ 0x243f_6a88_85a3_08d3)
            * u128::from(second ^ 0x1319_8a2e_0370_7344);
        self.0 = product as u64 ^ (product >> 64) as u64;
    }
}
