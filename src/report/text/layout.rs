//! The column layout that the views and the query results share.

use comfy_table::{Cell, CellAlignment, ColumnConstraint, ContentLineStyle, Table, TableStyle, Width};

const GAP: usize = 2;
/// Holds the place of a cell that comfy-table would wrap or measure wrongly. Printable text never contains it.
const STAND_IN: &str = "\0";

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
    let (mut table, mut withheld) = (Table::new(), Vec::new());
    for row in rows {
        let cells = row.into_iter().zip(columns).map(|(text, column)| {
            let width = text_width(&text);
            if column.width > 0 && width <= column.width && !text.contains('\x1b') {
                return Cell::new_owned(text);
            }
            let stand_in = STAND_IN.repeat(width.min(column.width).max(1));
            withheld.push((stand_in.clone(), text));
            Cell::new_owned(stand_in)
        });
        table.add_row(cells.collect::<Vec<_>>());
    }
    if is_markdown {
        table.load_style(TableStyle::new().content_lines(ContentLineStyle::new('|', '|', '|')));
    } else {
        table.load_style(TableStyle::new());
    }
    for (laid_out, column) in table.column_iter_mut().zip(columns) {
        let width = u16::try_from(column.width + GAP).unwrap_or(u16::MAX);
        laid_out.set_padding(if is_markdown { (1, 1) } else { (0, GAP as u16) });
        laid_out.set_constraint(ColumnConstraint::Absolute(Width::Fixed(width)));
        laid_out.set_cell_alignment(if column.is_numeric { CellAlignment::Right } else { CellAlignment::Left });
    }
    let mut withheld = withheld.into_iter();
    let restore = |mut line: String| {
        while let Some(at) = line.find(STAND_IN) {
            let Some((stand_in, text)) = withheld.next() else { break };
            line.replace_range(at..at + stand_in.len(), &text);
        }
        line.truncate(line.trim_end().len());
        line
    };
    table.lines().map(restore).collect()
}
