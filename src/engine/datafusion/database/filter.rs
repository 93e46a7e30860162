//! The filters that mean the same in both dialects: comparisons of a column with a constant of its
//! own type, and logic on those. `LIKE` and arithmetic do not, and stay with DataFusion.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;

use crate::engine::text;
use crate::store::catalog::{Column, ColumnType, Relation};

/// Well inside SQLite's bound on an expression's depth.
const DEEPEST: usize = 32;

pub fn sql(filter: &Expr, relation: &Relation) -> Option<String> {
    translate(filter, relation, DEEPEST)
}

fn translate(filter: &Expr, relation: &Relation, room: usize) -> Option<String> {
    let inner = |filter| translate(filter, relation, room.checked_sub(1)?);
    let column = |expr: &Expr| {
        let name = expr.try_as_col()?.name();
        relation.columns.iter().find(|column| column.name == name)
    };
    Some(match filter {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And | Operator::Or => format!("({} {op} {})", inner(left)?, inner(right)?),
            Operator::Eq | Operator::NotEq | Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => {
                let column = column(left)?;
                format!("\"{}\" {op} {}", column.name, constant(right, column)?)
            }
            _ => return None,
        },
        Expr::InList(list) => {
            let column = column(&list.expr)?;
            let items: Vec<_> = list.list.iter().map(|item| constant(item, column)).collect::<Option<_>>()?;
            format!(
                "\"{}\" {} ({})",
                column.name,
                if list.negated { "NOT IN" } else { "IN" },
                items.iter().format(", ")
            )
        }
        Expr::Not(filter) => format!("(NOT ({}))", inner(filter)?),
        Expr::IsNull(expr) => format!("\"{}\" IS NULL", column(expr)?.name),
        Expr::IsNotNull(expr) => format!("\"{}\" IS NOT NULL", column(expr)?.name),
        _ => return None,
    })
}

/// No real numbers: the engines order NaN and minus zero differently.
fn constant(expr: &Expr, column: &Column) -> Option<String> {
    match (expr.as_literal()?, column.kind) {
        (ScalarValue::Int64(Some(number)), ColumnType::Integer) => Some(number.to_string()),
        (other, ColumnType::Text) => other.try_as_str()?.filter(|text| !text.contains('\0')).map(text::quoted),
        _ => None,
    }
}
