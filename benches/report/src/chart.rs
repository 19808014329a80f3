//! The manual's chart: the time of one acquire and release, as a pair of bars for each row.

use std::path::Path;

use anyhow::{Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::rows::Row;
use crate::table::three_digits;

const PEER: RGBColor = RGBColor(176, 184, 192);
const OURS: RGBColor = RGBColor(9, 105, 218);
const WIDTH: i32 = 900;
const TOP: i32 = 52;
const BARS_LEFT: i32 = 240;
const LONGEST_BAR: f64 = 400.0;
const BAR: i32 = 15;
const ROW: i32 = 2 * BAR + 10;

/// Each interface once, on one and on two threads.
fn is_shown(row: &Row) -> bool {
    let native = row.case == "consumer from Rust" && row.peer == "FairSpillPool";
    (row.section == "Calls in a JVM" || native) && row.threads <= 2
}

pub fn draw(rows: &[Row], file: &Path) -> Result<()> {
    let rows: Vec<&Row> = rows.iter().filter(|row| is_shown(row)).collect();
    ensure!(!rows.is_empty(), "no rows for the chart; run `make bench`");
    let times = rows.iter().map(|row| row.theirs.max(row.ours));
    let longest = times.fold(0.0, f64::max);

    let height = TOP + ROW * rows.len() as i32 + 8;
    let area = SVGBackend::new(file, (WIDTH as u32, height as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let write = |text: &str, size: i32, side, at| {
        let style = TextStyle::from(("sans-serif", size)).pos(Pos::new(side, VPos::Center));
        area.draw_text(text, &style, at)
    };
    let title = "One acquire and release, 15 other tasks resident (shorter is better)";
    write(title, 20, HPos::Center, (WIDTH / 2, TOP / 2))?;

    for (row, top) in rows.iter().zip((TOP..).step_by(ROW as usize)) {
        let plural = if row.threads == 1 { "" } else { "s" };
        let name = format!("{}, {} thread{plural}", row.case, row.threads);
        write(&name, 16, HPos::Right, (BARS_LEFT - 10, top + BAR))?;
        for (who, nanos, color, top) in
            [(row.peer.as_str(), row.theirs, PEER, top), ("memledger", row.ours, OURS, top + BAR)]
        {
            let right = BARS_LEFT + (nanos / longest * LONGEST_BAR).ceil() as i32;
            let corners = [(BARS_LEFT, top), (right, top + BAR - 1)];
            area.draw(&Rectangle::new(corners, color.filled()))?;
            let label = format!("{} ns, {who}", three_digits(nanos));
            write(&label, 15, HPos::Left, (right + 6, top + BAR / 2))?;
        }
    }
    Ok(area.present()?)
}
