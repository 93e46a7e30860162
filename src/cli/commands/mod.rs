//! One module for each command: its flags as `Args`, and its work as `run`.

use anyhow::Result;

use super::{Context, Status};

mod ab;
mod annotate;
mod bisect;
mod callgraph;
mod check;
mod completions;
mod counters;
mod diff;
mod export;
mod flamegraph;
mod history;
mod ingest;
mod man;
mod merge;
mod metadata;
mod queries;
mod query;
mod record;
mod register;
mod report;
mod rm;
mod runs;
mod schema;
mod set;
mod symbolize;
mod thin;
mod top;

macro_rules! commands {
    ($($variant:ident => $module:ident),* $(,)?) => {
        #[derive(clap::Subcommand)]
        pub(super) enum Command {
            $($variant(Box<$module::Args>)),*
        }

        impl Command {
            pub(super) fn run(self, context: &Context) -> Result<Status> {
                match self {
                    $(Self::$variant(args) => $module::run(*args, context)),*
                }
            }
        }
    };
}

commands! {
    Ab => ab,
    Bisect => bisect,
    Ingest => ingest,
    Record => record,
    Query => query,
    Runs => runs,
    Schema => schema,
    Queries => queries,
    Top => top,
    Callgraph => callgraph,
    Annotate => annotate,
    Flamegraph => flamegraph,
    Report => report,
    Counters => counters,
    Diff => diff,
    History => history,
    Set => set,
    Merge => merge,
    Export => export,
    Register => register,
    Metadata => metadata,
    Symbolize => symbolize,
    Thin => thin,
    Rm => rm,
    Check => check,
    Completions => completions,
    Man => man,
}
