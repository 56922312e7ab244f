//! Building a C tracer with nothing but the command.

use std::process::Command;

use ringtrace_tests::{checkout, ringtrace, run};

#[test]
fn the_flags_build_a_program_from_the_cache_or_a_prefix() {
    let folder = tempfile::tempdir().unwrap();
    let source = "#include <ringtrace.h>\n#include <stdio.h>\nint main(void) { puts(ringtrace_status_string(0)); }\n";
    std::fs::write(folder.path().join("tracer.c"), source).unwrap();
    let link_flags = |options: &[&str]| {
        let mut command = ringtrace();
        command.current_dir(folder.path()).env("XDG_CACHE_HOME", folder.path().join("cache"));
        run(command.arg("link-flags").args(options))
    };
    for (options, home) in [(&[][..], "cache"), (&["--prefix", "own"], "own")] {
        let flags = link_flags(options).succeeded().stdout;
        assert!(flags.starts_with(&format!("-I{}", folder.path().join(home).display())), "{flags}");
        let mut compiler = Command::new("cc");
        compiler.current_dir(folder.path()).arg("tracer.c").args(flags.split_whitespace());
        run(&mut compiler).succeeded();
        let mut tracer = Command::new(folder.path().join("a.out"));
        assert_eq!(run(tracer.env_remove("LD_LIBRARY_PATH")).succeeded().stdout, "success\n");
    }
    let [ours, written] = [checkout().join("capi"), folder.path().join("own")]
        .map(|prefix| std::fs::read(prefix.join("include/ringtrace.h")).unwrap());
    assert_eq!(ours, written);

    for (prefix, cause) in [("a b", "has no space"), ("tracer.c", "give another --prefix")] {
        let refused = link_flags(&["--prefix", prefix]);
        assert!(!refused.status.success() && refused.stdout.is_empty(), "{refused}");
        assert!(refused.stderr.contains(cause), "{refused}");
    }
    assert!(!folder.path().join("a b").exists());
}
