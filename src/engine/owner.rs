//! What a relation's rows belong to, which decides how they are split for scans and exports.

use crate::store::catalog::Relation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Run,
    /// A stack, and through it a run.
    Stack,
    Binary,
}

impl Owner {
    pub fn of(relation: &Relation) -> Self {
        let has = |owner: &Self| relation.columns.iter().any(|column| column.name == owner.column());
        [Self::Run, Self::Stack].into_iter().find(has).unwrap_or(Self::Binary)
    }

    /// The column that names the owner.
    pub fn column(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Stack => "stack_id",
            Self::Binary => "build_id",
        }
    }
}
