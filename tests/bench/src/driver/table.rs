//! Figures, and their Markdown.

use std::collections::BTreeMap;
use std::fmt;

use super::process::Contender;

/// One figure's value in each round.
#[derive(Debug, Default, Clone)]
pub(super) struct Samples(pub(super) Vec<f64>);

impl Samples {
    pub(super) fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let at = |index: usize| sorted.get(index).copied().unwrap_or(f64::NAN);
        (at(sorted.len().saturating_sub(1) / 2) + at(sorted.len() / 2)) / 2.0
    }
}

impl fmt::Display for Samples {
    /// The median, and half the range as a share of it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (least, most) = self
            .0
            .iter()
            .fold((f64::MAX, f64::MIN), |(least, most), value| {
                (value.min(least), value.max(most))
            });
        let spread = if most > least {
            (most - least) / 2.0 / self.median() * 100.0
        } else {
            0.0
        };
        write!(f, "{} ±{spread:.0}%", number(self.median()))
    }
}

pub(super) fn number(value: f64) -> String {
    match value.abs() {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        ..1000.0 => format!("{value:.0}"),
        _ => {
            let whole = value.round() as i64;
            let thousands = whole / 1000;
            format!(
                "{},{:03}",
                if thousands.abs() < 1000 {
                    thousands.to_string()
                } else {
                    number(thousands as f64)
                },
                whole.abs() % 1000
            )
        }
    }
}

pub(super) type Row = BTreeMap<Contender, Samples>;

/// Figures with a column for each contender.
pub(super) struct Table {
    title: &'static str,
    rows: Vec<(String, Row)>,
}

impl Table {
    pub(super) fn new(title: &'static str) -> Self {
        Self {
            title,
            rows: Vec::new(),
        }
    }

    pub(super) fn record(&mut self, label: &str, contender: Contender, value: f64) {
        let index = self
            .rows
            .iter()
            .position(|(known, _)| known == label)
            .unwrap_or_else(|| {
                self.rows.push((label.to_owned(), Row::new()));
                self.rows.len() - 1
            });
        self.rows[index]
            .1
            .entry(contender)
            .or_default()
            .0
            .push(value);
    }

    pub(super) fn rows(&self) -> &[(String, Row)] {
        &self.rows
    }

    pub(super) fn median(&self, label: &str, contender: Contender) -> Option<f64> {
        self.samples(label, contender).map(Samples::median)
    }

    /// The median of each round's ratio, since a shared machine changes its speed between rounds.
    pub(super) fn ratio(&self, label: &str, of: Contender, to: Contender) -> Option<f64> {
        let rounds = self.samples(label, of)?.0.iter();
        let rounds = rounds.zip(&self.samples(label, to)?.0);
        Some(Samples(rounds.map(|(of, to)| of / to).collect()).median())
    }

    fn samples(&self, label: &str, contender: Contender) -> Option<&Samples> {
        let (_, row) = self.rows.iter().find(|(known, _)| known == label)?;
        row.get(&contender)
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut columns: Vec<_> = self.rows.iter().flat_map(|(_, row)| row.keys()).collect();
        columns.sort();
        columns.dedup();
        if columns.is_empty() {
            return Ok(());
        }
        let labels: Vec<_> = columns.iter().map(|contender| contender.label()).collect();
        writeln!(
            f,
            "| {} | {} |\n|---|{}",
            self.title,
            labels.join(" | "),
            "--:|".repeat(columns.len())
        )?;
        for (label, row) in &self.rows {
            let cells: Vec<_> = columns
                .iter()
                .map(|contender| {
                    row.get(contender)
                        .map(Samples::to_string)
                        .unwrap_or_default()
                })
                .collect();
            writeln!(f, "| {label} | {} |", cells.join(" | "))?;
        }
        writeln!(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_its_median_and_half_its_range() {
        assert_eq!(
            Samples(vec![1_300_000.0, 900_000.0, 1_000_040.0]).to_string(),
            "1,000,040 ±20%"
        );
        assert_eq!(Samples(vec![1.0, 2.0]).to_string(), "1.50 ±33%");
    }

    #[test]
    fn a_ratio_compares_only_figures_of_one_round() {
        let mut table = Table::new("Cycles");
        for (ours, floor) in [(1.0, 2.0), (2.0, 8.0), (4.0, 8.0)] {
            table.record("row", Contender::Ours, ours);
            table.record("row", Contender::Floor, floor);
        }
        let ratio = table.ratio("row", Contender::Ours, Contender::Floor);
        assert_eq!(ratio, Some(0.5));
    }
}
