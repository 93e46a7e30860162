//! Puts a page of `../page`, its styles, its scripts and its data into one file.

use anyhow::Result;
use serde_json::Value as Json;

pub struct Template {
    markup: &'static str,
    styles: &'static [&'static str],
    /// Each comes after those that it imports.
    scripts: &'static [&'static str],
}

pub const RUN: Template = Template {
    markup: include_str!("../page/index.html"),
    styles: &[
        include_str!("../page/theme.css"),
        include_str!("../page/overview.css"),
        include_str!("../page/timeline.css"),
        include_str!("../page/flame.css"),
        include_str!("../page/tables.css"),
        include_str!("../page/outcome.css"),
        include_str!("../page/inspector.css"),
    ],
    scripts: &[
        include_str!("../page/dom.js"),
        include_str!("../page/numbers.js"),
        include_str!("../page/chart.js"),
        include_str!("../page/verdict.js"),
        include_str!("../page/observations.js"),
        include_str!("../page/outcome.js"),
        include_str!("../page/benchmarks.js"),
        include_str!("../page/state.js"),
        include_str!("../page/address.js"),
        include_str!("../page/format.js"),
        include_str!("../page/samples.js"),
        include_str!("../page/selection.js"),
        include_str!("../page/summary.js"),
        include_str!("../page/changes.js"),
        include_str!("../page/tree.js"),
        include_str!("../page/flame.js"),
        include_str!("../page/timeline.js"),
        include_str!("../page/functions.js"),
        include_str!("../page/lines.js"),
        include_str!("../page/owners.js"),
        include_str!("../page/sheet.js"),
        include_str!("../page/code.js"),
        include_str!("../page/past.js"),
        include_str!("../page/inspector.js"),
        include_str!("../page/suite.js"),
        include_str!("../page/main.js"),
    ],
};

pub const PROJECT: Template = Template {
    markup: include_str!("../page/project.html"),
    styles: &[
        include_str!("../page/theme.css"),
        include_str!("../page/overview.css"),
        include_str!("../page/tables.css"),
        include_str!("../page/outcome.css"),
        include_str!("../page/project.css"),
    ],
    scripts: &[
        include_str!("../page/dom.js"),
        include_str!("../page/numbers.js"),
        include_str!("../page/chart.js"),
        include_str!("../page/verdict.js"),
        include_str!("../page/observations.js"),
        include_str!("../page/outcome.js"),
        include_str!("../page/benchmarks.js"),
        include_str!("../page/trends.js"),
        include_str!("../page/trend-card.js"),
        include_str!("../page/project.js"),
    ],
};

impl Template {
    pub fn filled(&self, data: &Json) -> Result<String> {
        // With no `<`, no text can end the script element that holds the data.
        let data = data.to_string().replace('<', "\\u003c");
        // An inline module cannot import its neighbours, so all become one.
        let script = regex::Regex::new(r"(?ms)^import .*?;$")?.replace_all(&self.scripts.concat(), "").into_owned();
        Ok(self
            .markup
            .replacen("/*STYLE*/", &self.styles.concat(), 1)
            .replacen("/*SCRIPT*/", &script, 1)
            .replacen("\"DATA\"", &data, 1))
    }
}
