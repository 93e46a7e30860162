//! How a value reads in a table, which its column's name decides.

use console::{measure_text_width, truncate_str};

use crate::model::{Value, printable};
use crate::report::text::shorten::{keep_end, shorten};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Address,
    Percentage,
    Function,
    Path,
    Other,
}

impl Role {
    pub fn of(column: &str) -> Self {
        let column = column.to_ascii_lowercase();
        match column.rsplit('_').next().unwrap_or_default() {
            "address" | "offset" | "target" => Self::Address,
            "pct" => Self::Percentage,
            "function" | "name" | "caller" | "callee" | "alias" | "symbol" => Self::Function,
            "file" | "path" => Self::Path,
            _ => Self::Other,
        }
    }

    pub fn show(self, value: &Value) -> String {
        match *value {
            Value::Integer(number) if self == Self::Address && number < 0 => format!("-{:#x}", number.unsigned_abs()),
            Value::Integer(number) if self == Self::Address => format!("{number:#x}"),
            Value::Real(number)
                if self == Self::Percentage || number == 0.0 || (0.01..1e15).contains(&number.abs()) =>
            {
                format!("{number:.2}")
            }
            Value::Real(number) => format!("{number:.2e}"),
            Value::Text(ref text) => printable(text).into_owned(),
            _ => value.to_string(),
        }
    }

    /// Cuts text to `width` columns, where it loses least.
    pub fn fit(self, text: String, width: usize) -> String {
        match self {
            _ if measure_text_width(&text) <= width => text,
            Self::Function => shorten(&text, width),
            Self::Path => keep_end(&text, width),
            _ => truncate_str(&text, width, "…").into_owned(),
        }
    }
}
