//! Byte counts as people read them.

use std::fmt;

/// Prints a byte count with a binary unit. `{:#}` adds the exact count to a rounded one.
#[derive(Clone, Copy)]
pub(crate) struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
        let Size(bytes) = *self;
        let power = if bytes < 10_000 { 0 } else { bytes.ilog2() / 10 };
        let (unit, name) = (1u64 << (10 * power), UNITS[power as usize]);
        let rounded = bytes as f64 / unit as f64;
        f.pad(&match (bytes % unit, f.alternate()) {
            (0, _) => format!("{} {name}", bytes / unit),
            (_, false) => format!("{rounded:.1} {name}"),
            (_, true) => format!("{rounded:.1} {name} ({bytes} B)"),
        })
    }
}

/// Draws `used` bytes as `#` and the rest of `size` as `.`, on a scale of `total`.
pub(crate) fn bar(used: u64, size: u64, total: u64) -> String {
    const WIDTH: usize = 30;
    // Rounding up keeps the smallest holding visible.
    let cells = |bytes: u64| {
        let cells = (u128::from(bytes) * WIDTH as u128).div_ceil(total.max(1).into());
        cells.min(WIDTH as u128) as usize
    };
    let drawn = "#".repeat(cells(used)) + &".".repeat(cells(size).saturating_sub(cells(used)));
    format!("[{drawn:<WIDTH$}]")
}

#[cfg(test)]
mod tests {
    use super::Size;

    #[test]
    fn small_and_whole_sizes_are_exact() {
        assert_eq!(Size(0).to_string(), "0 B");
        assert_eq!(Size(9999).to_string(), "9999 B");
        assert_eq!(format!("{:#}", Size(64 << 20)), "64 MiB");
    }

    #[test]
    fn a_rounded_size_can_show_its_exact_count() {
        assert_eq!(Size(1_572_865).to_string(), "1.5 MiB");
        assert_eq!(format!("{:#}", Size(1_572_865)), "1.5 MiB (1572865 B)");
    }
}
