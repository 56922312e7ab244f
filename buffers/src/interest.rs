//! The words by which hooks learn who wants their records.
//!
//! A publisher, under its lock, stores a new snapshot, then sets the word that holds the snapshot's
//! generation, then sets each operation's word in a fixed order. A word that is not zero names the
//! generation that set it.

use crate::sync::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// One such word. Whoever reads a value sees all that was published before it.
#[derive(Debug, Default)]
pub struct InterestWord(AtomicU64);

/// What [`InterestWord::get_pair`] found of the word that is set first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partner {
    /// Its value, which agrees with the other word.
    Agrees(u64),
    /// It may be newer than the other word, whose generation this is.
    MayBeNewer(u64),
}

impl InterestWord {
    /// One that is zero.
    #[cfg(not(loom))]
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Its value.
    #[inline]
    pub fn get(&self) -> u64 {
        // Pairs with the release in `set`.
        self.0.load(Acquire)
    }

    /// A word that is right already is not written, so pages that nobody uses stay untouched.
    pub fn set(&self, value: u64) {
        if self.0.load(Relaxed) != value {
            // Pairs with the acquire in `get`.
            self.0.store(value, Release);
        }
    }

    /// Reads this word, and `earlier`, which publishers set before it. If this one is not zero, the
    /// other is of the same generation, or is reported as possibly newer.
    #[inline]
    pub fn get_pair(
        &self,
        earlier: &Self,
        generation: &Self,
        generation_of: impl FnOnce(u64) -> u64,
    ) -> (u64, Partner) {
        let own = self.get();
        let other = earlier.get();
        let own_generation = generation_of(own);
        if own != 0 && own_generation != generation.get() {
            return (own, Partner::MayBeNewer(own_generation));
        }
        (own, Partner::Agrees(other))
    }
}
