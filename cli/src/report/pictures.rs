//! Shares and activity, drawn in block characters.

use ringtrace_analysis::report::Cell;

const BAR_COLUMNS: usize = 10;

/// A share from 0 to 1, in eighths of a column.
pub(crate) fn bar(share: f64) -> String {
    let eighths = (share.clamp(0.0, 1.0) * 8.0 * BAR_COLUMNS as f64).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// Less than this is taken for rounding.
const MIN_RECORDED: f32 = 0.01;

/// As high as its recorded time is busy.
pub(super) fn glyph(cell: &Cell) -> char {
    let busy = cell.kernels / cell.recorded.max(cell.kernels).max(f32::MIN_POSITIVE);
    if cell.kernels <= 0.0 && cell.recorded < MIN_RECORDED {
        '░'
    } else if cell.copies > cell.kernels {
        '='
    } else {
        level(busy)
    }
}

/// As high as a share from 0 to 1. Any work at all shows.
pub(crate) fn level(share: f32) -> char {
    if share <= 0.0 {
        return '·';
    }
    ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][((share * 8.0).round() as usize).clamp(1, 8) - 1]
}

#[cfg(test)]
mod tests {
    #[test]
    fn little_work_shows_and_none_does_not() {
        let glyph = |[kernels, copies, recorded]: [f32; 3]| {
            super::glyph(&super::Cell { kernels, copies, recorded })
        };
        let recorded = [0.0, 0.001, 0.5, 1.0].map(|kernels| glyph([kernels, 0.0, 1.0]));
        assert_eq!(recorded, ['·', '▁', '▄', '█']);
        let others = [[0.1, 0.8, 1.0], [0.0, 0.0, 0.0], [0.2, 0.0, 0.2]];
        assert_eq!(others.map(glyph), ['=', '░', '█']);
        assert_eq!([0.0, 0.25, 1.0].map(super::bar), ["", "██▌", "██████████"]);
    }
}
