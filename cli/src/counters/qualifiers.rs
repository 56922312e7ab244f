//! What AMD's tools allow after a counter's name: `[INSTANCE]` and `:device=GPU`.

use anyhow::Result;
use ringtrace_aql::counters::{Definitions, Source};

/// Brackets cannot be in a name, so `TCC_HIT[3]` is called `TCC_HIT_instance3`.
const INSTANCE: &str = "_instance";

/// The name that `written` has here, and whether it was meant for only one GPU.
pub(super) fn plain_name(written: &str) -> (String, bool) {
    let on_device = written.split_once(":device=").filter(|(_, gpu)| gpu.parse::<u32>().is_ok());
    let name = on_device.map_or(written, |(name, _)| name);
    let indexed = name.strip_suffix(']').and_then(|rest| rest.split_once('['));
    let renamed = indexed.and_then(|(whole, index)| {
        Some(format!("{whole}{INSTANCE}{}", index.parse::<u16>().ok()?))
    });
    (renamed.unwrap_or_else(|| name.into()), on_device.is_some())
}

/// Defines `name` if it stands for one instance of a counter, and has no definition of its own.
pub(super) fn define_instance(definitions: &mut Definitions, name: &str) -> Result<()> {
    let parts = name.rsplit_once(INSTANCE).filter(|_| definitions.find(name).is_err());
    let Some((whole, Ok(index))) = parts.map(|(whole, index)| (whole, index.parse::<u16>())) else {
        return Ok(());
    };
    let whole = definitions.find(whole)?.name.clone();
    let source = Source::parse(&format!("select({whole}, [DIMENSION_INSTANCE=[{index}]])"))?;
    let description = format!("Instance {index} of {whole}.");
    Ok(definitions.add(&format!("{whole}{INSTANCE}{index}"), &description, source)?)
}
