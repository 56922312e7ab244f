//! Reads any file as a list of counters and as their definitions, then plans and works them out.

#![cfg_attr(fuzzing, no_main)]

#[path = "../../cli/src/counters/input.rs"]
mod input;
#[path = "../../cli/src/counters/yaml.rs"]
mod yaml;

use ringtrace_aql::counters::{
    Counter, Definitions, Event, Formulas, Instance, Shape, plan_passes,
};
use ringtrace_fuzz::Scratch;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

ringtrace_fuzz::target!(check, seeds);

const ARCHITECTURE: &str = "gfx90a";
const REGISTERS: usize = 3;
/// More would spend the time in the planner's search.
const MAX_COUNTERS: usize = 12;

static BUILT_IN: LazyLock<Definitions> = LazyLock::new(|| Definitions::built_in(ARCHITECTURE));

fn check(bytes: &[u8]) {
    let text = input::read_text(&Scratch::create().write("counters", bytes)).unwrap();
    let mut all = BUILT_IN.clone();
    if let Ok(list) = input::CounterList::parse(&text) {
        let names = list.lines.concat();
        assert!(names.iter().all(|name| !name.is_empty() && !name.contains(char::is_whitespace)));
        let found = names.iter().take(MAX_COUNTERS).filter_map(|name| all.find(name).ok());
        measure(&all, found.collect());
    }

    let is_read = match yaml::is_yaml(&text) {
        true => yaml::read(&text, &mut all).is_ok_and(|faults| {
            // The command says what is wrong with each definition that it leaves out.
            let mut wanted = faults.iter().filter(|fault| fault.is_wanted);
            assert!(wanted.all(|fault| !fault.error.to_string().is_empty()));
            true
        }),
        false => all.read(&text).is_ok(),
    };
    if is_read {
        let is_new = |counter: &&Counter| !BUILT_IN.counters().any(|old| old == *counter);
        let new: Vec<_> = all.counters().filter(is_new).take(MAX_COUNTERS).collect();
        survive_as_text(&new);
        measure(&all, new);
    }
}

/// The command hands definitions to the recorder as text.
fn survive_as_text(counters: &[&Counter]) {
    let mut again = BUILT_IN.clone();
    for &counter in counters {
        again.read(&counter.to_string()).unwrap();
        assert_eq!(again.find(&counter.name).unwrap(), counter);
    }
}

fn measure(all: &Definitions, mut counters: Vec<&Counter>) {
    counters.retain(|counter| all.events(counter).is_ok());
    let needs: Vec<_> = counters.iter().map(|it| (&*it.name, all.events(it).unwrap())).collect();
    let Ok(plan) = plan_passes(&needs, |_| Ok(REGISTERS as u32)) else { return };
    let mut planned = plan.passes.concat();
    planned.sort_unstable();
    assert!(planned.into_iter().eq(0..counters.len()), "a counter is in no pass, or in two");

    for pass in plan.passes {
        let events: BTreeSet<_> = pass.iter().flat_map(|&at| &needs[at].1).collect();
        let mut by_block = BTreeMap::<_, usize>::new();
        events.iter().for_each(|event| *by_block.entry(&event.block).or_default() += 1);
        assert!(by_block.values().all(|&used| used <= REGISTERS), "a pass does not fit");
        let chosen: Vec<_> = pass.iter().map(|&at| counters[at]).collect();
        work_out(all, &chosen, &events.into_iter().flat_map(instances).collect::<Vec<_>>());
    }
}

/// An event has 1, 2 or 4 instances, as its number has it.
fn instances(event: &Event) -> impl Iterator<Item = (Event, Instance)> {
    let place = |at: u16| Instance::default().at("SE", at % 2).at("INSTANCE", at / 2);
    (0..1 << (event.id % 3)).map(move |at| (event.clone(), place(at)))
}

fn work_out(all: &Definitions, counters: &[&Counter], samples: &[(Event, Instance)]) {
    let formulas = match Formulas::new(all, counters, &Shape::nominal(ARCHITECTURE), samples) {
        Ok(formulas) => formulas,
        Err(error) => {
            return assert!(!error.to_string().contains("does not count it"), "unplanned: {error}");
        }
    };
    let mut table: Vec<_> = (0..samples.len()).map(|sample| sample as f64).collect();
    formulas.evaluate(&mut table);
    assert_eq!(formulas.outputs().len(), counters.len());
    for output in formulas.outputs() {
        assert!(output.instances().count() > 0 && output.values(&table).all(f64::is_finite));
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let list = "pmc: SQ_WAVES, L2_HIT_PERCENT # two\npmc: wait_percent VALU_PER_WAVE\nkernel: a\n";
    let texts = [
        list,
        include_str!("../../aql/src/counters/built_in.txt"),
        "A = SQ:5 # A level.\nB = accumulate(A, HIGH_RES) / (cu_count - 1.5e+3)\nC = B * A\n",
        "[gfx90a]\nA = TCC:2\nB = reduce(select(A, [SE=[0:1], DIMENSION_INSTANCE=[1]]), avr, [SE])",
        "rocprofiler-sdk:\n  counters:\n  - name: A\n    description: >\n      A level.\n    \
         definitions:\n    - architectures: &both [gfx90a, gfx942]\n      block: SQ\n      \
         event: 5\n    - architectures: *both\n      expression: reduce(SQ_WAVES,min)/2\n",
        "A:\n  architectures:\n    gfx942/gfx90a: {block: SQ, event: 5}\n  description: 'Its'\n",
    ];
    let wide = list.encode_utf16().flat_map(u16::to_le_bytes).collect();
    texts.map(Vec::from).into_iter().chain([wide]).collect()
}
