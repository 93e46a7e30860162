//! An executor that gives each round its layout.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Executor, Finished, Invocation, RoundRequest};
use crate::measure::Failed;
use crate::measure::workspace::layout::{Linking, SAMPLED};

pub struct InLayouts<'a> {
    inner: &'a mut dyn Executor,
    linking: Linking,
    /// Like building, it is no part of the time for measuring.
    time_for_links: Duration,
    has_run: bool,
}

impl<'a> InLayouts<'a> {
    pub fn new(inner: &'a mut dyn Executor, linking: impl FnOnce() -> Result<Linking>) -> Result<Self> {
        let before = inner.elapsed();
        let linking = linking()?;
        Ok(Self { time_for_links: inner.elapsed() - before, inner, linking, has_run: false })
    }

    /// Puts the files back as they were built.
    pub fn finish(self) -> Result<Linking> {
        self.linking.layouts().map(|layouts| layouts.restore()).transpose()?;
        Ok(self.linking)
    }
}

impl Executor for InLayouts<'_> {
    fn run(&mut self, invocations: [&Invocation; 2], round: RoundRequest) -> Result<[Finished; 2]> {
        let Some(layouts) = self.linking.layouts() else { return self.inner.run(invocations, round) };
        let chosen = if round.sampling.is_some() { [SAMPLED; 2] } else { round.layouts(layouts.count) };
        let start = Instant::now();
        layouts.install(chosen)?;
        self.time_for_links += start.elapsed();
        match self.inner.run(invocations, round) {
            Ok(mut finished) => {
                self.has_run = true;
                finished.iter_mut().zip(chosen).for_each(|(side, layout)| side.layout = Some(layout));
                Ok(finished)
            }
            // A program may check its own file, or count on the order of its functions.
            Err(error) if error.is::<Failed>() && !self.has_run => {
                layouts.restore()?;
                let finished = self.inner.run(invocations, round)?;
                self.linking = Linking::as_built(&error.context("the program does not run in another layout"));
                Ok(finished)
            }
            Err(error) => Err(error),
        }
    }

    fn elapsed(&self) -> Duration {
        self.inner.elapsed().saturating_sub(self.time_for_links)
    }
}
