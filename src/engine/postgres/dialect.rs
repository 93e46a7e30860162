//! SQL as PostgreSQL wants it.

use itertools::Itertools;

use crate::engine::text;
use crate::store::catalog;

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Names each relation with its schema, so that the SQL runs in any session. A number such as `1e0`, which is a decimal
/// to PostgreSQL, becomes floating-point as on the other engines.
pub fn translate(sql: &str, schema: &str) -> String {
    let tokens = text::tokens(sql).collect_vec();
    let word = |at: usize| tokens.get(at).map_or(String::new(), |token| token.as_str().to_lowercase());
    let is_defined_at =
        |at: usize| word(at + 1) == "as" && ["(", "not", "materialized"].contains(&word(at + 2).as_str());
    let defined = (0..tokens.len()).filter(|&at| is_defined_at(at)).map(word).collect_vec();
    let (mut translated, mut copied) = (String::new(), 0);
    for (at, token) in tokens.iter().enumerate().skip(1) {
        let (own, before) = (word(at), word(at - 1));
        let is_relation = (before == "join" || before == "from" && word(at.saturating_sub(2)) != "distinct")
            && catalog::relations().iter().any(|relation| relation.name == own)
            && word(at + 1) != "."
            && !defined.contains(&own);
        let has_exponent =
            own.starts_with(|c: char| c.is_ascii_digit()) && own.contains('e') && own.parse::<f64>().is_ok();
        let replacement = match (is_relation, has_exponent) {
            (true, _) => format!("{}.{own}", identifier(schema)),
            (_, true) => format!("{own}::float8"),
            _ => continue,
        };
        translated += &sql[copied..token.start()];
        translated += &replacement;
        copied = token.end();
    }
    translated + &sql[copied..]
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_relations_and_numbers_change() {
        let sql = "WITH epm AS (SELECT 'from runs 1e0', 1e0 * runs FROM Runs) SELECT * FROM epm JOIN other.events JOIN events";
        assert_eq!(
            super::translate(sql, "a\"b"),
            r#"WITH epm AS (SELECT 'from runs 1e0', 1e0::float8 * runs FROM "a""b".runs) SELECT * FROM epm JOIN other.events JOIN "a""b".events"#
        );
    }
}
