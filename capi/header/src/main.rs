//! Writes `capi/include/ringtrace.h`: the declarations from the C API's source, and the numbers of
//! kinds and operations from the catalog.

use std::path::{Path, PathBuf};

fn main() -> std::io::Result<()> {
    std::fs::write(header_path(), generate())
}

fn in_capi(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

fn header_path() -> PathBuf {
    in_capi("include/ringtrace.h")
}

fn generate() -> String {
    let mut config = cbindgen::Config::from_file(in_capi("header/cbindgen.toml")).unwrap();
    config.after_includes = Some(numbers());
    let builder = cbindgen::Builder::new().with_config(config);
    let mut text = Vec::new();
    builder.with_src(in_capi("src/c_api/mod.rs")).generate().unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

fn numbers() -> String {
    let kinds = || ringtrace::catalog().kinds();
    let mut lines = vec!["\n// The built-in kinds.".to_owned()];
    lines.extend(
        kinds().map(|info| format!("#define RINGTRACE_KIND_{} {}", info.name, info.kind.0)),
    );
    lines.push("\n// Their operations. For a function, use ringtrace_operation_find.".into());
    for info in kinds().filter(|info| !info.kind.is_api()) {
        for (number, operation) in info.operations.iter().enumerate() {
            let name = upper_snake_case(&operation.name);
            lines.push(format!("#define RINGTRACE_{}_{name} {number}", info.name));
        }
    }
    lines.join("\n")
}

/// Collectives have RCCL's names, such as `AllReduce`.
fn upper_snake_case(name: &str) -> String {
    let mut result = String::new();
    let mut follows_lowercase = false;
    for letter in name.chars() {
        if follows_lowercase && letter.is_ascii_uppercase() {
            result.push('_');
        }
        result.push(letter.to_ascii_uppercase());
        follows_lowercase = letter.is_ascii_lowercase();
    }
    result
}

#[test]
fn the_committed_header_is_current() {
    let committed = std::fs::read_to_string(header_path()).unwrap();
    let current = generate();
    let difference = committed.lines().zip(current.lines()).find(|(old, new)| old != new);
    assert!(committed == current, "ringtrace.h is out of date: run `make header`\n{difference:#?}");
}
