//! Which runs may show the source text that is stored for their binaries.

use anyhow::Result;

use super::Snapshot;

impl Snapshot<'_> {
    /// Whether all of these runs that use the binary were stored with `--no-source`. Its text is then another run's.
    pub fn hides_source(&self, runs: &[String], build_id: &str) -> Result<bool> {
        let sql =
            "SELECT 1 FROM runs JOIN run_modules USING (run) WHERE run = ? AND build_id = ? AND no_source IS NOT 1";
        for run in runs {
            if self.exists(sql, [run, build_id])? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
