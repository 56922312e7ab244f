//! Each target passes its own seeds, so that none decays between runs of the fuzzer.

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
