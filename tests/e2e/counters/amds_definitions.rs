//! AMD's own `counter_defs.yaml`, which is in no package that the tests install.

use ringtrace_aql::aqlprofile::{Allocator, CounterPackets, Gpu, HostAllocator, Library};
use ringtrace_aql::counters::{Definitions, Shape, Source};
use ringtrace_tests::{ringtrace, run};
use std::fs;
use std::sync::Arc;

fn amds(architecture: &str) -> Definitions {
    assert!(std::env::var_os("RINGTRACE_COUNTER_DEFS").is_some());
    let text = run(ringtrace().args(["counters", "--as-definitions", "--gpu", architecture]));
    let mut definitions = Definitions::built_in(architecture);
    definitions.read(&text.succeeded().stdout).unwrap();
    definitions
}

#[test]
#[ignore = "needs RINGTRACE_COUNTER_DEFS to name AMD's counter_defs.yaml"]
fn every_definition_of_amds_is_usable() {
    let text = fs::read_to_string(std::env::var_os("RINGTRACE_COUNTER_DEFS").unwrap()).unwrap();
    assert!(text.contains("FETCH_SIZE"));
    for architecture in ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"] {
        let all = run(ringtrace().args(["counters", "--gpu", architecture])).succeeded().stdout;
        assert!(all.contains("SQ_WAVES_sum") && !all.contains("Unusable"), "{architecture}");
    }
}

#[test]
#[ignore = "needs RINGTRACE_COUNTER_DEFS to name AMD's counter_defs.yaml"]
fn the_built_in_events_have_amds_numbers() {
    for architecture in ["gfx90a", "gfx942"] {
        let (ours, theirs) = (Definitions::built_in(architecture), amds(architecture));
        for counter in ours.counters().filter(|it| matches!(it.source, Source::Hardware(_))) {
            let other = theirs.find(&counter.name).unwrap();
            assert_ne!(other.description, counter.description, "AMD's file lacks it");
            assert_eq!(other.source, counter.source, "{} of {architecture}", counter.name);
        }
    }
}

#[test]
#[ignore = "needs RINGTRACE_COUNTER_DEFS and RINGTRACE_AQLPROFILE to name AMD's files"]
fn each_definition_gets_packets_and_a_formula_on_a_gpu_of_full_size() {
    let (library, allocator) =
        (Library::find().unwrap(), Arc::new(HostAllocator) as Arc<dyn Allocator>);
    let mut failures = Vec::new();
    for (name, dies, shader_engines, compute_units) in [
        ("gfx908", 1, 8, 120),
        ("gfx90a", 1, 8, 104),
        ("gfx942", 8, 32, 304),
        ("gfx950", 8, 32, 256),
    ] {
        let shape = Shape { dies, shader_engines, compute_units, ..Shape::nominal(name) };
        let (gpu, definitions) = (Gpu::register(&library, shape).unwrap(), amds(name));
        assert!(definitions.counters().count() > 300);
        for counter in definitions.counters() {
            let built = CounterPackets::new(&gpu, &allocator, &definitions, &[counter]);
            failures.extend(built.err().map(|error| format!("{name} {}: {error}", counter.name)));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
