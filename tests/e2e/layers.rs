//! In each crate, the top-level modules form layers: their imports point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use ringtrace_tests::checkout;

/// For each top-level module, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_crate_has_a_cycle_of_modules() {
    let mut cycles = Vec::new();
    for name in ["aql", "core", "hsa-hooks"] {
        let imports = imports(&checkout().join(name).join("src"));
        assert!(imports.values().any(|used| !used.is_empty()), "no imports were found in {name}");
        let tangled = in_cycles(imports);
        if !tangled.is_empty() {
            cycles.push((name, tangled));
        }
    }
    assert!(cycles.is_empty(), "these modules import one another: {cycles:#?}");
}

#[test]
fn a_cycle_is_found_through_groups_parents_and_re_exports() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("b")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a;\nmod b;\nmod c;\nmod d;\npub use a::{One, Two};"),
        ("a.rs", "use crate::{d::{x, c}, b::Thing};"),
        ("b/mod.rs", "mod inner;"),
        ("b/inner.rs", "fn f() { super::super::c::g() }"),
        ("c.rs", "use crate::Two;"),
        ("d.rs", "// Not crate::a.\n#[cfg(test)]\nmod tests { use crate::a; }"),
    ] {
        fs::write(folder.path().join(file), text).unwrap();
    }
    assert!(in_cycles(imports(folder.path())).keys().eq(["a", "b", "c"]));
}

fn imports(source: &Path) -> Imports {
    let root = code(&source.join("lib.rs"));
    let mut imports = Imports::new();
    for file in files(source) {
        let module = file.strip_prefix(source).unwrap().with_extension("");
        let path: Vec<_> = module.iter().filter(|part| *part != "mod").collect();
        if path[0] == "lib" || path.last().is_some_and(|name| *name == "tests") {
            continue;
        }
        let used = imports.entry(path[0].to_string_lossy().into()).or_default();
        let code = code(&file);
        for prefix in ["crate::".into(), "super::".repeat(path.len())] {
            for rest in code.split(&prefix).skip(1) {
                used.extend(first_names(rest).into_iter().map(|name| home(&root, name)));
            }
        }
        used.remove(&*path[0].to_string_lossy());
    }
    imports
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// A file without its comments and its tests.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    code.lines().map(|line| line.split("//").next().unwrap()).collect::<Vec<_>>().join("\n")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first name of the path that `text` starts with, or of each path in its braces.
fn first_names(text: &str) -> Vec<&str> {
    if !text.starts_with('{') {
        return words(text).take(1).collect();
    }
    let mut names = Vec::new();
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 1 => break,
            '}' => depth -= 1,
            _ => {}
        }
        let rest = &text[at + character.len_utf8()..];
        if depth == 1 && matches!(character, '{' | ',') && !rest.trim_start().starts_with('}') {
            names.extend(words(rest).next());
        }
    }
    names
}

/// The module from which the crate's root re-exports `name`, or else `name` itself.
fn home(root: &str, name: &str) -> String {
    for statement in root.split(';') {
        if let Some((_, path)) = statement.split_once("use ")
            && words(path).skip(1).any(|word| word == name)
        {
            return words(path).find(|word| *word != "crate").unwrap().into();
        }
    }
    name.into()
}

/// What is left when the modules at the top and at the bottom are taken away, again and again.
fn in_cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        for used in imports.values_mut() {
            used.retain(|module| before.contains_key(module));
        }
        imports.retain(|module, used| {
            !used.is_empty() && before.values().any(|others| others.contains(module))
        });
        if imports == before {
            return imports;
        }
    }
}
