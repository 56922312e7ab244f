//! The three ways to install the command, each tried outside the checkout. They build in release,
//! so only `make test-full` runs them. Cargo installs the last commit, not what is uncommitted.

use ringtrace_tests::{Finished, Runtime, SoftGpu, checkout, is_full_or_skipped, run, spawn};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use tempfile::TempDir;

/// Runs one of the builds. They take turns in one target folder, and so share their dependencies.
fn build(program: impl AsRef<std::ffi::OsStr>, arguments: &[&str], folder: &Path) -> Finished {
    static LOCK: Mutex<()> = Mutex::new(());
    let _guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let mut command = Command::new("nice");
    command.arg(program).args(arguments).current_dir(folder);
    command
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("install"));
    spawn(&mut command).finish_within(Duration::from_secs(3600)).succeeded()
}

/// An empty folder that stands for another user's home.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.0.path()).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command.current_dir(self.0.path());
        command
    }

    fn assert_records(&self, ringtrace: &Path) {
        let Some(runtime) = Runtime::system() else { return };
        fs::copy(runtime.program("command_job.c"), self.path("job")).unwrap();
        let mut record = self.command(ringtrace);
        run(record.arg("record").args(SoftGpu::new().record_flag()).args(["--", "./job", "small"]))
            .succeeded();
        let report = run(self.command(ringtrace).args(["report", "--json"])).succeeded();
        assert_eq!(serde_json::from_str::<Value>(&report.stdout).unwrap()["records"]["kernel"], 11);
        assert!(self.path(".cache/ringtrace").is_dir(), "its libraries came from elsewhere");

        fs::write(self.path("linked.c"), C_PROGRAM).unwrap();
        let script = r#"cc linked.c $("$0" link-flags) -o linked; ./linked"#;
        run(self.command("sh").args(["-ec", script]).arg(ringtrace)).succeeded();
    }
}

#[test]
fn cargo_installs_it_from_git() {
    if is_full_or_skipped() {
        let (home, url) = (Home::new(), format!("file://{}", checkout().display()));
        // Cargo takes its checkouts never to change, and would reuse the last commit's crates.
        let script = r#"rm -rf "$CARGO_TARGET_DIR"/release/{.fingerprint,build}/ringtrace*
                        "$0" install --locked --git "$1" ringtrace-cli --root ."#;
        build("bash", &["-ec", script, env!("CARGO"), &url], home.0.path());
        home.assert_records(&home.path("bin/ringtrace"));
    }
}

#[test]
fn pip_installs_it_from_a_wheel() {
    if is_full_or_skipped() {
        let home = Home::new();
        run(Command::new("python3").args(["-m", "venv"]).arg(home.path("venv"))).succeeded();
        let (pip, here) = (home.path("venv/bin/pip"), home.0.path());
        build(&pip, &["wheel", "--no-deps", "-w", "wheels", checkout().to_str().unwrap()], here);
        run(home.command(&pip).args([
            "install",
            "--no-index",
            "--find-links",
            "wheels",
            "ringtrace",
        ]))
        .succeeded();
        home.assert_records(&home.path("venv/bin/ringtrace"));
        run(Command::new(&pip).args([
            "install",
            "--quiet",
            "--only-binary=:all:",
            "pyarrow==26.0.1",
        ]))
        .succeeded();
        crate::stacks::assert_installed_package_works(|program| {
            home.command(home.path("venv/bin").join(program))
        });
    }
}

const C_PROGRAM: &str =
    "#include <ringtrace.h>\nint main(void) { return !ringtrace_status_string(0); }\n";
const CMAKE_PROJECT: &str = "cmake_minimum_required(VERSION 3.13)
project(tracer C)
find_package(ringtrace 0.1 REQUIRED)
add_executable(tracer tracer.c)
target_link_libraries(tracer ringtrace::ringtrace)
";

#[test]
fn the_tarball_records_links_and_completes() {
    if !is_full_or_skipped() {
        return;
    }
    let (home, built) =
        (Home::new(), build("make", &["--silent", "--no-print-directory", "dist"], checkout()));
    let prefix = home.path("unpacked");
    fs::create_dir(&prefix).unwrap();
    let tarball = built.stdout.lines().last().unwrap();
    run(home.command("tar").args(["--strip-components=1", "-C", "unpacked", "-xf", tarball]))
        .succeeded();
    home.assert_records(&prefix.join("bin/ringtrace"));

    fs::write(home.path("tracer.c"), C_PROGRAM).unwrap();
    fs::write(home.path("CMakeLists.txt"), CMAKE_PROJECT).unwrap();
    let shell = |script: &str| run(home.command("bash").args(["-ec", script])).succeeded().stdout;
    shell(
        "export PKG_CONFIG_PATH=$PWD/unpacked/lib/pkgconfig LD_LIBRARY_PATH=$PWD/unpacked/lib
         cc tracer.c $(pkg-config --cflags --libs ringtrace) -o tracer; ./tracer",
    );
    shell("cmake -B build -DCMAKE_PREFIX_PATH=$PWD/unpacked; cmake --build build; build/tracer");
    let sdk = shell("cd unpacked/lib; readelf -d ringtrace/sdk-compat/librocprofiler-sdk.so; ls");
    assert_eq!(sdk.matches("librocprofiler-sdk.so.1").count(), 1, "its soname, and not in lib/");
    let completed = shell(
        ". unpacked/share/bash-completion/completions/ringtrace
         COMP_WORDS=(ringtrace doc) COMP_CWORD=1; _ringtrace ringtrace doc ringtrace; echo $COMPREPLY",
    );
    assert_eq!(completed, "doctor\n");
    let notice = shell("sed -n '/^==== arc-swap /,/^==== /p' unpacked/share/doc/ringtrace/NOTICES");
    assert!(notice.contains("Permission is hereby granted"), "{notice}");
    for other in ["zsh/site-functions/_ringtrace", "fish/vendor_completions.d/ringtrace.fish"] {
        assert!(fs::read_to_string(prefix.join("share").join(other)).unwrap().contains("soft-gpu"));
    }
}

#[test]
fn no_built_binary_is_committed() {
    let listed = Command::new("git").arg("-C").arg(checkout()).args(["ls-files", "-z"]).output();
    let Some(listed) = listed.ok().filter(|listed| listed.status.success()) else {
        return ringtrace_tests::skip("this is no git checkout");
    };
    let names = String::from_utf8(listed.stdout).unwrap();
    assert!(names.contains("Cargo.toml"));
    for name in names.split_terminator('\0') {
        let bytes = fs::read(checkout().join(name)).unwrap_or_default();
        let kinds: [&[u8]; 4] = [b"\x7fELF", b"!<arch>", b"PK\x03\x04", b"\x1f\x8b"];
        assert!(!kinds.iter().any(|magic| bytes.starts_with(magic)), "{name} is built");
    }
}
