//! `pipa-db diff`

mod columns;
pub mod measure;
pub mod outcome;

use anyhow::Result;
use itertools::Itertools;

use self::measure::MeasureArgs;
use self::outcome::OutcomeArgs;
use crate::cli::filter_args::FilterArgs;
use crate::cli::{Context, Status, terminal};
use crate::compare::{self, DiffRequest, Question};
use crate::export::sharing::{NewComparison, Place};
use crate::jobs::{self, CommitTexts};
use crate::store::comparisons;

const EXAMPLES: &str = "Examples:
  pipa-db diff before after
  pipa-db diff commit=HEAD~1 commit=HEAD --by line
  pipa-db diff branch=main branch=topic --save topic
  pipa-db diff before after --normalize=requests --cost total
  pipa-db diff commit=origin/main commit=HEAD --fail-above 2 --format markdown -o comment.md";

/// Say what got slower or faster between two runs, or two sets of repeats
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The old runs: a name, commit=SHA, branch=B or a label K=V. Several runs are treated as repeats
    base: String,

    /// The new runs, chosen in the same way
    head: String,

    /// Takes the label of `--normalize LABEL`, written with a space.
    #[arg(hide = true, requires = "normalize")]
    label: Option<String>,

    #[command(flatten)]
    measure: MeasureArgs,

    /// Store the comparison under this name, for `comparisons` and `comparison_rows`
    #[arg(long, value_name = "NAME")]
    save: Option<String>,

    /// Replace a stored comparison of other runs that has this name
    #[arg(long, requires = "save")]
    replace: bool,

    #[command(flatten)]
    outcome: OutcomeArgs,

    #[command(flatten)]
    filters: FilterArgs,
}

pub fn run(mut args: Args, context: &Context) -> Result<Status> {
    let database = args.save.as_ref().filter(|_| context.dataset.is_none()).map(|_| context.database()).transpose()?;
    let snapshot = context.snapshot()?;
    let (base, head) = (snapshot.runs(Some(&args.base))?, snapshot.runs(Some(&args.head))?);
    args.filters.apply(&snapshot, &base.iter().chain(&head).unique().cloned().collect_vec())?;
    args.measure.normalize = args.label.take().or(args.measure.normalize.take());
    let measure = args.measure.resolve(args.filters.event.as_deref());
    let request = DiffRequest { base: &base, head: &head, by: args.outcome.by, measure };
    let question = Question {
        selectors: [args.base, args.head],
        limits_by_benchmark: Default::default(),
        filters: args.filters.describe(),
        limits: args.outcome.fail_above.clone(),
    };
    let mut comparison = compare::compare(&snapshot, question, &request)?;
    if args.outcome.is_for_people() || args.save.is_some() {
        comparison.explain(&snapshot, &[])?;
    }
    if let Some(name) = &args.save {
        let stored = comparison.stored(&snapshot)?;
        if let Some(place) = &context.dataset {
            Place::Dataset(place.clone()).save(&NewComparison::all(&snapshot, name, stored)?, args.replace)?;
        } else if let Some(database) = database {
            drop(snapshot);
            jobs::write(&database, CommitTexts::LikeSource, |connection| {
                comparisons::save(connection, name, &stored, args.replace)
            })?;
        }
        terminal::note(&format!("{name}: saved"));
    }
    args.outcome.print(&comparison)
}
