//! The names by which people choose what to record, from the table of kinds.

use ringtrace_records::Kind;
use ringtrace_records::kind::{Entry, KINDS, Traced};
use std::sync::LazyLock;

/// A name that `--trace` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Category {
    /// Such as `kernel`.
    pub name: &'static str,
    /// The kinds that it records. Its count of records is that of the first.
    pub kinds: &'static [Kind],
    /// Whether it is recorded unless the user chooses.
    pub is_default: bool,
}

/// A name that is no [`Category`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("unknown kind {0:?}: choose from {names} or all", names = Category::list(Category::all()))]
pub struct UnknownCategory(String);

impl Category {
    /// The kinds that tracers register, which have no numbers until they do.
    pub const TOOL: Self = Self { name: "tool", kinds: &[], is_default: true };

    /// Every category.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Category>> = LazyLock::new(|| {
            let mut all: Vec<Category> = Vec::new();
            for Entry { category, .. } in KINDS {
                let Some(name) = category.name() else { continue };
                if all.iter().all(|known| known.name != name) {
                    let members = KINDS.iter().filter(|entry| entry.category.name() == Some(name));
                    let kinds = members.map(|entry| entry.kind).collect::<Vec<_>>().leak();
                    let is_default = matches!(category, Traced::ByDefault(_));
                    all.push(Category { name, kinds, is_default });
                }
            }
            all.push(Category::TOOL);
            all
        });
        &ALL
    }

    /// What is recorded unless the user chooses.
    pub fn defaults() -> Vec<Self> {
        Self::all().iter().copied().filter(|category| category.is_default).collect()
    }

    /// The categories of a list with commas, each once.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, UnknownCategory> {
        let names = || list.split(',').map(str::trim);
        let selects = |name: &str, category: &Self| name == "all" || name == category.name;
        match names().find(|name| !Self::all().iter().any(|category| selects(name, category))) {
            Some(unknown) => Err(UnknownCategory(unknown.into())),
            None => {
                Ok(Self::all().iter().copied().filter(|c| names().any(|n| selects(n, c))).collect())
            }
        }
    }

    /// The reverse of [`Category::parse_list`].
    pub fn list(categories: &[Self]) -> String {
        categories.iter().map(|category| category.name).collect::<Vec<_>>().join(",")
    }
}
