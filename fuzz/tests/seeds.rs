//! Each target passes its own seeds, so that none decays between runs of the fuzzer.

use std::fs;
use std::path::Path;
use std::process::Command;

macro_rules! targets {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            passes_its_seeds(env!(concat!("CARGO_BIN_EXE_", stringify!($name))));
        }
    )*};
}

targets!(trace_reader ring_recovery code_object driver_lines counters c_api);

fn passes_its_seeds(target: &str) {
    let output = Command::new(target).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let checked: usize = String::from_utf8_lossy(&output.stdout).trim().parse().unwrap();
    assert!(checked > 0);
}

#[test]
fn the_model_of_the_c_api_calls_every_function_of_the_header() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = fs::read_dir(root.join("targets/c_api")).unwrap();
    let model: String =
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let header = fs::read_to_string(root.join("../capi/include/ringtrace.h")).unwrap();
    let declarations = header.lines().filter(|line| !line.starts_with(['/', ' ']));
    let names = declarations.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next());
    let functions: Vec<_> = names.filter(|name| name.starts_with("ringtrace_")).collect();
    assert!(functions.contains(&"ringtrace_context_create"));
    let missing = functions.into_iter().filter(|name| !model.contains(&format!("{name}(")));
    assert_eq!(missing.collect::<Vec<_>>(), [""; 0]);
}
