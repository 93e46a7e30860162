//! SQL typed at a prompt.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context as _, Result, anyhow, bail};
use clap::ValueEnum;
use itertools::Itertools;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use super::completion::{COMMANDS, Sql};
use super::print_results;
use super::source::{EngineName, SourceArgs};
use crate::cli::commands::{queries, schema};
use crate::cli::ingest_args::pair;
use crate::cli::output::OutputArgs;
use crate::cli::{Context, Status, catch_interrupts, name_of, terminal};
use crate::engine::text;
use crate::model::{interrupt, suggestion};
use crate::query::arguments;
use crate::query::named::{self, Query};

const HISTORY_LINES: usize = 2000;

struct Shell<'a> {
    source: &'a SourceArgs,
    context: &'a Context,
    engine_name: EngineName,
    output: OutputArgs,
    timer: bool,
}

pub fn run(source: &SourceArgs, output: OutputArgs, context: &Context) -> Result<Status> {
    source.open(context)?;
    let mut shell = Shell { source, context, engine_name: source.engine(context), output, timer: true };
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(HISTORY_LINES)?;
    let mut editor: Editor<Sql, FileHistory> = Editor::with_config(config.build())?;
    editor.set_helper(Some(Sql));
    // The shell works without a history, so a failure to keep one is passed over.
    let history = history_path();
    let _ = history.as_ref().map(|path| editor.load_history(path));
    catch_interrupts();
    terminal::note("End each statement with ; and see .help for commands. Tab completes, and Ctrl-C cancels.");
    loop {
        let line = match editor.readline(&format!("{}> ", name_of(&shell.engine_name))) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(Status::Done),
            Err(error) => return Err(error.into()),
        };
        editor.add_history_entry(line.trim())?;
        let _ = history.as_ref().map(|path| editor.append_history(path));
        match shell.obey(line.trim()) {
            Ok(ControlFlow::Break(())) => return Ok(Status::Done),
            Ok(ControlFlow::Continue(())) => {}
            Err(error) => terminal::error(&error),
        }
        interrupt::clear();
    }
}

impl Shell<'_> {
    fn obey(&mut self, line: &str) -> Result<ControlFlow<()>> {
        if !line.starts_with('.') {
            for statement in text::statements(line) {
                self.execute(&Query::parse(statement)?, &[])?;
            }
            return Ok(ControlFlow::Continue(()));
        }
        let words = shlex::split(line.trim_end_matches(';')).context("a quote is not closed")?;
        match words.iter().map(String::as_str).collect_vec()[..] {
            [".quit" | ".exit"] => return Ok(ControlFlow::Break(())),
            [".help"] => {
                COMMANDS.iter().for_each(|(name, rest, job)| terminal::note(&format!("{name:9}{rest:36}{job}")))
            }
            [".schema" | ".tables"] => schema::print(None, &self.output)?,
            [".schema", relation] => schema::print(Some(relation), &self.output)?,
            [".queries"] => queries::print(None, &self.output)?,
            [".queries", name] => queries::print(Some(name), &self.output)?,
            [".run", name, ref given @ ..] => {
                let given: Vec<_> = given.iter().map(|text| pair(text).map_err(anyhow::Error::msg)).try_collect()?;
                self.execute(&named::find(name)?, &given)?;
            }
            [".engine", name] => {
                let name = choice(name, "engines")?;
                self.source.open_as(name, self.context)?;
                self.engine_name = name;
            }
            [".format", name] => self.output.format = Some(choice(name, "formats")?),
            [".timer", state @ ("on" | "off")] => self.timer = state == "on",
            _ => match COMMANDS.iter().find(|(name, ..)| *name == words[0]) {
                Some((name, rest, _)) => bail!("usage: {name} {rest}"),
                None => {
                    bail!("no command {}; {}", words[0], suggestion(&words[0], "commands", &COMMANDS.map(|it| it.0)))
                }
            },
        }
        Ok(ControlFlow::Continue(()))
    }

    fn execute(&self, query: &Query<'_>, given: &[(String, String)]) -> Result<()> {
        let start = Instant::now();
        // Each statement has a snapshot of its own, so that a shell at its prompt keeps no writer waiting.
        let reader = self.source.open_as(self.engine_name, self.context)?;
        print_results(&reader, &arguments::bind(query, given, &reader.snapshot)?, &self.output)?;
        if self.timer {
            terminal::note(&format!("Time: {:.3} s", start.elapsed().as_secs_f64()));
        }
        Ok(())
    }
}

fn choice<T: ValueEnum>(name: &str, plural: &str) -> Result<T> {
    let names = T::value_variants().iter().map(name_of).collect_vec();
    T::from_str(name, true).map_err(|_| anyhow!("there is no {name}; {}", suggestion(name, plural, &names)))
}

fn history_path() -> Option<PathBuf> {
    let stated = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = stated.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("pipa-db");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}
