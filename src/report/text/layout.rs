//! The column layout that the views and the query results share.

use comfy_table::{CellAlignment, ColumnConstraint, ContentLineStyle, Table, TableStyle, Width};

use itertools::Itertools;

const GAP: usize = 2;

#[derive(Clone, Copy, Default)]
pub struct Column {
    pub width: usize,
    /// [`narrow`] leaves at least this width.
    pub narrowest: usize,
    pub is_numeric: bool,
}

pub fn text_width(text: &str) -> usize {
    if text.is_ascii() && !text.contains('\x1b') { text.len() } else { console::measure_text_width(text) }
}

pub fn full_width(columns: &[Column]) -> usize {
    columns.iter().map(|column| column.width + GAP).sum::<usize>().saturating_sub(GAP)
}

/// Takes room from the widest columns until a line fits, or none can give more.
pub fn narrow(columns: &mut [Column], room: usize) {
    for _ in room..full_width(columns) {
        let shrinkable = columns.iter_mut().filter(|column| column.width > column.narrowest);
        let Some(widest) = shrinkable.max_by_key(|column| column.width) else { break };
        widest.width -= 1;
    }
}

/// One line for each row. Cells may be coloured, and one that is too wide pushes the rest of its row to the right.
pub fn lines(columns: &[Column], is_markdown: bool, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let lay_out = |rows: Vec<Vec<String>>| {
        let (mut table, bars) = (Table::new(), ContentLineStyle::new('|', '|', '|'));
        table
            .load_style(if is_markdown { TableStyle::new().content_lines(bars) } else { TableStyle::new() })
            .add_rows(rows);
        for (laid_out, column) in table.column_iter_mut().zip(columns) {
            laid_out.set_padding(if is_markdown { (1, 1) } else { (0, GAP as u16) });
            laid_out.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed((column.width + GAP) as u16)));
            laid_out.set_cell_alignment(if column.is_numeric { CellAlignment::Right } else { CellAlignment::Left });
        }
        table.lines().map(|line| line.trim_end().to_owned()).collect_vec()
    };
    // A row that is too wide is laid out alone, or it would widen the others.
    let own_group = |(index, row): &(usize, Vec<String>)| {
        row.iter().zip(columns).any(|(text, column)| text_width(text) > column.width).then_some(*index)
    };
    let groups = rows.into_iter().enumerate().chunk_by(own_group);
    groups.into_iter().flat_map(|(_, rows)| lay_out(rows.map(|(_, row)| row).collect())).collect()
}
