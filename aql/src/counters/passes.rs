//! Sharing counters out among runs of the program, since each block has only a few registers.
//!
//! A derived counter needs all its events in one pass, and counters in one pass share an event's
//! register. That is bin packing with overlaps, so the search for fewer passes has a budget.

use super::Event;
use crate::Error;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const SEARCH_STEPS: usize = 2_000_000;

/// Which counters go in which pass.
#[derive(Debug, PartialEq, Eq)]
pub struct Plan {
    /// For each pass, the counters' indices in the list that was given, in rising order.
    pub passes: Vec<Vec<usize>>,
    /// False if the search gave up before it could rule out fewer passes.
    pub is_fewest: bool,
}

/// Plans counters, each given by its name and events. `registers` says how many a block has.
pub fn plan_passes(
    counters: &[(&str, BTreeSet<Event>)],
    mut registers: impl FnMut(&str) -> Result<u32, Error>,
) -> Result<Plan, Error> {
    let mut search = Search::default();
    let (mut blocks, mut seats) = (BTreeMap::new(), BTreeMap::new());
    for (name, events) in counters {
        let mut needs = Vec::new();
        for event in events {
            // Only the register right after an event's own can add it up, so in only one mode.
            let follower = (event.accumulate != 0).then_some(Some(event.id));
            for key in std::iter::once(None).chain(follower).map(|id| (&event.block, id)) {
                let block = *blocks.entry(key).or_insert(search.capacity.len());
                if block == search.capacity.len() {
                    let capacity = if key.1.is_some() { 1 } else { registers(&event.block)? };
                    search.capacity.push(capacity as usize);
                }
                let seat = *seats.entry((block, event)).or_insert(search.block_of.len());
                search.block_of.resize(search.block_of.len().max(seat + 1), block);
                needs.push(seat);
            }
        }
        if search.new_pass().add(&search, &needs).is_none() {
            return Err(Error(format!(
                "{name} needs more counter registers at once than this GPU has: \
                 collect the counters that it is derived from"
            )));
        }
        search.needs.push(needs);
    }
    Ok(search.plan())
}

/// A seat is one event's claim on a register of one block.
#[derive(Default)]
struct Search {
    capacity: Vec<usize>,
    block_of: Vec<usize>,
    /// For each counter, its seats.
    needs: Vec<Vec<usize>>,
}

struct Pass {
    counters: Vec<usize>,
    /// By seat, how many of the counters use it.
    users: Vec<usize>,
    /// By block.
    taken: Vec<usize>,
}

impl Pass {
    /// Returns how many more registers that took, or changes nothing if they do not fit.
    fn add(&mut self, search: &Search, needs: &[usize]) -> Option<usize> {
        let (mut added, mut fits) = (0, true);
        for &seat in needs {
            self.users[seat] += 1;
            if self.users[seat] == 1 {
                let block = search.block_of[seat];
                self.taken[block] += 1;
                fits &= self.taken[block] <= search.capacity[block];
                added += 1;
            }
        }
        if !fits {
            self.remove(search, needs);
        }
        fits.then_some(added)
    }

    fn remove(&mut self, search: &Search, needs: &[usize]) {
        for &seat in needs {
            self.users[seat] -= 1;
            self.taken[search.block_of[seat]] -= usize::from(self.users[seat] == 0);
        }
    }
}

impl Search {
    fn new_pass(&self) -> Pass {
        let (users, taken) = (vec![0; self.block_of.len()], vec![0; self.capacity.len()]);
        Pass { counters: Vec::new(), users, taken }
    }

    fn plan(&self) -> Plan {
        // The hardest to place go first, so that a hopeless try fails early.
        let mut order: Vec<usize> = (0..self.needs.len()).collect();
        let share = |&seat: &usize| 1000 / self.capacity[self.block_of[seat]];
        order.sort_by_key(|&counter| {
            let needs = &self.needs[counter];
            Reverse((needs.len() > 1, needs.iter().map(share).sum::<usize>()))
        });
        let for_block = |(block, &capacity): (usize, &usize)| {
            self.block_of.iter().filter(|&&other| other == block).count().div_ceil(capacity)
        };
        let least = self.capacity.iter().enumerate().map(for_block).max().unwrap_or(0).max(1);

        let (mut best, mut budget) = (Vec::new(), SEARCH_STEPS);
        // With a pass for each counter to spare, this never turns back.
        self.assign(&order, &mut best, order.len(), &mut { usize::MAX });
        while best.len() > least {
            let mut fewer = Vec::new();
            if !self.assign(&order, &mut fewer, best.len() - 1, &mut budget) {
                break;
            }
            best = fewer;
        }
        let is_fewest = budget > 0 || best.len() == least;
        let mut passes: Vec<_> = best.into_iter().map(|pass| pass.counters).collect();
        for pass in &mut passes {
            pass.sort_unstable();
        }
        passes.sort();
        Plan { passes, is_fewest }
    }

    /// Tries to add the counters in `rest` to `passes`, which may grow to `max_passes`.
    fn assign(
        &self,
        rest: &[usize],
        passes: &mut Vec<Pass>,
        max_passes: usize,
        budget: &mut usize,
    ) -> bool {
        let Some((&counter, rest)) = rest.split_first() else { return true };
        let needs = &self.needs[counter];
        let mut choices = Vec::new();
        for (at, pass) in passes.iter_mut().enumerate() {
            if let Some(added) = pass.add(self, needs) {
                pass.remove(self, needs);
                choices.push((added, at));
            }
        }
        choices.sort_unstable();
        let existing = passes.len();
        *budget = budget.saturating_sub(existing);
        if choices.first().is_some_and(|&(added, _)| added == 0) {
            // A pass that costs nothing is as good as any other.
            choices.truncate(1);
        } else if existing < max_passes {
            choices.push((needs.len(), existing));
        }
        for (_, at) in choices {
            if *budget == 0 {
                return false;
            }
            if at == existing {
                passes.push(self.new_pass());
            }
            passes[at].add(self, needs);
            passes[at].counters.push(counter);
            if self.assign(rest, passes, max_passes, budget) {
                return true;
            }
            passes[at].counters.pop();
            passes[at].remove(self, needs);
            passes.truncate(existing);
        }
        false
    }
}
