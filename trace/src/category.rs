//! The names by which people choose what to record.

use ringtrace_records::Kind;

/// A name that `--trace` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Category {
    /// Such as `kernel`.
    pub name: &'static str,
    /// The kinds that it records. Its count of records is that of the first.
    pub kinds: &'static [Kind],
}

/// A name that is no [`Category`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("unknown kind {0:?}: choose from {names} or all", names = Category::list(&Category::ALL))]
pub struct UnknownCategory(String);

impl Category {
    /// Every category.
    pub const ALL: [Self; 8] = [
        Self {
            name: "kernel",
            kinds: &[Kind::KERNEL_DISPATCH, Kind::KERNEL_SUBMIT, Kind::CODE_OBJECT],
        },
        Self { name: "copy", kinds: &[Kind::MEMORY_COPY] },
        Self { name: "alloc", kinds: &[Kind::MEMORY_ALLOCATION] },
        Self { name: "scratch", kinds: &[Kind::SCRATCH_MEMORY] },
        Self { name: "migration", kinds: &[Kind::PAGE_MIGRATION] },
        Self { name: "hsa", kinds: &[Kind::HSA_API] },
        Self { name: "hip", kinds: &[Kind::HIP_API] },
        Self { name: "marker", kinds: &[Kind::MARKER_API] },
    ];

    /// What is recorded unless the user chooses: all but `hsa`.
    pub fn defaults() -> Vec<Self> {
        Self::ALL.into_iter().filter(|category| category.name != "hsa").collect()
    }

    /// The categories of a list with commas, each once.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, UnknownCategory> {
        let names = || list.split(',').map(str::trim);
        let selects = |name: &str, category: &Self| name == "all" || name == category.name;
        match names().find(|name| !Self::ALL.iter().any(|category| selects(name, category))) {
            Some(unknown) => Err(UnknownCategory(unknown.into())),
            None => Ok(Self::ALL.into_iter().filter(|c| names().any(|n| selects(n, c))).collect()),
        }
    }

    /// The reverse of [`Category::parse_list`].
    pub fn list(categories: &[Self]) -> String {
        categories.iter().map(|category| category.name).collect::<Vec<_>>().join(",")
    }
}
