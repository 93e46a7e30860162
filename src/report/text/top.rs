//! `top` as text.

use std::io::Result;

use super::grid::{Cell, Fit, Grid, Tone};
use super::{Page, place, share, shown, units};
use crate::report::scope::Scope;
use crate::report::top::{Cpi, Grouping, TopRow};
use crate::snapshot::Kind;

/// `left_out` counts the rows after these.
pub fn write(
    page: &mut Page<'_>,
    scope: &Scope<'_>,
    grouping: Grouping,
    rows: &[TopRow],
    left_out: usize,
) -> Result<()> {
    let (measures, leading) = (shown(&scope.measures), scope.leading_measure());
    let cpi = Cpi::find(&scope.measures);
    let has_totals = (leading.has_stacks || scope.kind == Kind::Histogram) && grouping != Grouping::Thread;
    let has_counts = match scope.kind {
        Kind::Coverage => !matches!(grouping, Grouping::Line | Grouping::File),
        _ => leading.evidence.has_samples(),
    };
    let mut grid = Grid::default();
    grid.column("self", Fit::Number).column("total", Fit::Number);
    grid.column(&leading.name, Fit::Number).column(units::counted(scope), Fit::Number);
    for other in &measures[1..] {
        grid.column(&other.name, Fit::Number);
    }
    grid.column("CPI", Fit::Number);
    for &(title, fit) in subject_columns(grouping) {
        grid.column(title, fit);
    }
    for row in rows {
        let (own, total) = (row.costs[0].own, row.costs[0].total.filter(|_| has_totals));
        let mut cells = vec![
            share(own, leading.total),
            Cell::plain(units::percent(total.unwrap_or_default(), leading.total)),
            Cell::plain(units::weight(scope, leading, own)),
            if has_counts { Cell::new(Tone::Faint, units::count(own.samples)) } else { Cell::default() },
        ];
        cells.extend(measures.iter().zip(&row.costs).skip(1).map(|(other, costs)| share(costs.own, other.total)));
        cells.push(Cell::plain(
            cpi.and_then(|cpi| cpi.of(&row.costs)).map(|cpi| format!("{cpi:.2}")).unwrap_or_default(),
        ));
        grid.row(cells.into_iter().chain(subject(grouping, row)));
    }
    page.heading(scope, measures)?;
    page.grid(&grid)?;
    page.footer(left_out, grouping.plural())?;
    if measures.len() < scope.measures.len() {
        let more = scope.measures.len() - measures.len();
        page.line(Tone::Faint, &format!("… and {more} more events; --event picks one, and --format csv has all"))?;
    }
    Ok(())
}

fn subject_columns(grouping: Grouping) -> &'static [(&'static str, Fit)] {
    match grouping {
        Grouping::Function | Grouping::Inline => &[("module", Fit::Text), ("function", Fit::Name)],
        Grouping::Line => &[("function", Fit::Name), ("line", Fit::Fixed), ("source", Fit::Text)],
        Grouping::File => &[("file", Fit::Text)],
        Grouping::Module => &[("module", Fit::Text)],
        Grouping::Thread => {
            &[("pid", Fit::Number), ("tid", Fit::Number), ("process", Fit::Text), ("thread", Fit::Text)]
        }
    }
}

fn subject(grouping: Grouping, row: &TopRow) -> Vec<Cell> {
    let text = |column: usize| row.key[column].value().to_string();
    match grouping {
        Grouping::Function | Grouping::Inline => vec![Cell::new(Tone::Accent, text(0)), Cell::plain(text(1))],
        Grouping::Line => {
            let line = match row.key[2].value().as_str() {
                Some(file) => Cell::new(Tone::Accent, place(file, row.key[3].value().as_i64())),
                None => Cell::new(Tone::Faint, "no line"),
            };
            vec![Cell::plain(text(1)), line, Cell::plain(text(4).trim())]
        }
        Grouping::File if text(0).is_empty() => vec![Cell::new(Tone::Faint, "no file")],
        Grouping::File | Grouping::Module | Grouping::Thread => {
            (0..row.key.len()).map(|column| Cell::plain(text(column))).collect()
        }
    }
}
