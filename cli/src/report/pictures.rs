//! Shares and activity, drawn in block characters.

const BAR_COLUMNS: usize = 10;

/// A share from 0 to 1, in eighths of a column.
pub(super) fn bar(share: f64) -> String {
    let eighths = (share.clamp(0.0, 1.0) * 8.0 * BAR_COLUMNS as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// A column for each share. A dot is no work at all.
pub(super) fn heights(shares: &[f32]) -> String {
    let height =
        |share: f32| if share <= 0.0 { 0 } else { ((share * 8.0).round() as usize).clamp(1, 8) };
    shares
        .iter()
        .map(|&share| ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][height(share)])
        .collect()
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

#[cfg(test)]
mod tests {
    #[test]
    fn little_work_shows_and_none_does_not() {
        assert_eq!(super::heights(&[0.0, 0.001, 0.5, 1.0]), "·▁▄█");
        assert_eq!([0.0, 0.25, 1.0].map(super::bar), ["", "██▌", "██████████"]);
    }
}
