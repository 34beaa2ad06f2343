use std::fmt::{self, Write};

use super::table::{Table, number};

const COLOURS: [&str; 6] = [
    "#d55e00", "#0072b2", "#009e73", "#cccccc", "#999999", "#000000",
];
const LINE: usize = 20;
const BARS_BEGIN: f64 = 130.0;
const LONGEST_BAR: f64 = 460.0;

/// An SVG with a group of bars for each workload, each group to its own scale.
pub(super) fn draw(cycles: &Table) -> Result<String, fmt::Error> {
    let (mut body, mut y) = (String::new(), LINE / 2);
    for (label, row) in cycles.rows() {
        y += LINE;
        writeln!(
            body,
            r#"<text x="12" y="{y}" font-weight="bold">{label}: cycles a second</text>"#
        )?;
        let best = row
            .values()
            .map(|samples| samples.median())
            .fold(0.0, f64::max);
        for (contender, samples) in row {
            y += LINE;
            let (width, colour) = (
                samples.median() / best * LONGEST_BAR,
                COLOURS[*contender as usize],
            );
            writeln!(
                body,
                r#"<text x="{}" y="{y}" text-anchor="end">{}</text>"#,
                BARS_BEGIN - 8.0,
                contender.label()
            )?;
            writeln!(
                body,
                r#"<rect x="{BARS_BEGIN}" y="{}" width="{width:.0}" height="15" fill="{colour}"/>"#,
                y - 12
            )?;
            writeln!(
                body,
                r#"<text x="{:.0}" y="{y}">{}</text>"#,
                BARS_BEGIN + width + 6.0,
                number(samples.median())
            )?;
        }
        y += LINE / 2;
    }
    Ok(format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{body}</svg>
"#,
        y + LINE / 2
    ))
}
