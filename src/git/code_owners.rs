//! Reads a `CODEOWNERS` file, by GitHub's rules or by GitLab's.

use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use itertools::Itertools;
use regex::Regex;

/// Where each host looks for the file, in its order.
const GITHUB_PLACES: [&str; 3] = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"];
const GITLAB_PLACES: [&str; 3] = ["CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"];

/// A GitLab heading, such as `^[Docs][2] @writers`: its name, and the owners of the rules that name none.
static SECTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\^?\[([^\]]+)\](?:\[\d+\])?(\s.*)?$").expect("valid"));
/// A pattern, in which a backslash escapes a space, and what follows it.
static RULE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^((?:\\.|\S)+)(.*)$").expect("valid"));

#[derive(Clone, Copy, PartialEq, Eq)]
enum Host {
    GitHub,
    GitLab,
}

pub struct CodeOwners {
    /// Each section gives a file owners of its own. A file for GitHub has one.
    sections: Vec<(String, Vec<Rule>)>,
}

struct Rule {
    expression: String,
    /// Text that every matching path has. Most rules are ruled out by it, and are never compiled.
    literal: String,
    compiled: OnceLock<Option<Regex>>,
    owners: Vec<String>,
    is_exclusion: bool,
}

impl CodeOwners {
    pub fn find(checkout: &Path) -> Option<Self> {
        let has = |name: &str| checkout.join(name).exists();
        let is_on_gitlab = (has(".gitlab") || has(".gitlab-ci.yml")) && !has(GITHUB_PLACES[0]);
        let places = if is_on_gitlab { GITLAB_PLACES } else { GITHUB_PLACES };
        let bytes =
            places.iter().map(|place| checkout.join(place)).find(|path| path.is_file()).map(std::fs::read)?.ok()?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let has_sections = !has(GITHUB_PLACES[0]) && text.lines().any(|line| SECTION.is_match(line.trim()));
        Some(Self::parse(&text, if is_on_gitlab || has_sections { Host::GitLab } else { Host::GitHub }))
    }

    fn parse(text: &str, host: Host) -> Self {
        let (mut sections, mut current, mut default_owners) = (vec![(String::new(), Vec::new())], 0, Vec::new());
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
            if let Some(heading) = SECTION.captures(line).filter(|_| host == Host::GitLab) {
                let name = heading[1].to_lowercase();
                current = sections.iter().position(|(known, _)| *known == name).unwrap_or(sections.len());
                sections.extend((current == sections.len()).then(|| (name, Vec::new())));
                default_owners = owners_in(heading.get(2).map_or("", |rest| rest.as_str()), host);
            } else if let Some(rule) = RULE.captures(line) {
                let named = owners_in(&rule[2], host);
                let owners = if named.is_empty() { default_owners.clone() } else { named };
                sections[current].1.push(Rule::new(&rule[1], owners, host));
            }
        }
        Self { sections }
    }

    /// In each section the last rule that matches counts. `path` is from the repository's root.
    pub fn of(&self, path: &str) -> Vec<String> {
        let owners = self.sections.iter().filter_map(|(_, rules)| {
            let matching = rules.iter().filter(|rule| rule.matches(path)).collect_vec();
            matching.last().filter(|_| matching.iter().all(|rule| !rule.is_exclusion)).map(|rule| &rule.owners)
        });
        owners.flatten().unique().cloned().collect()
    }
}

/// Users, teams and addresses all have an `@`. Only GitHub knows comments at the end of a line.
fn owners_in(text: &str, host: Host) -> Vec<String> {
    let words = text.split_whitespace().take_while(|word| host == Host::GitLab || !word.starts_with('#'));
    words.filter(|word| word.contains('@')).map(str::to_owned).collect()
}

impl Rule {
    fn new(pattern: &str, owners: Vec<String>, host: Host) -> Self {
        let excluded = pattern.strip_prefix('!').filter(|_| host == Host::GitLab);
        let pattern = excluded.unwrap_or(pattern);
        let body = pattern.trim_matches('/');
        // As in .gitignore, GitHub also ties a pattern to the root by a slash in its middle.
        let is_from_root = pattern.starts_with('/') || host == Host::GitHub && body.contains('/');
        // The name of a folder covers all below it, but `folder/*` only the files in it.
        let end = match body {
            "" => ".*",
            _ if pattern.ends_with('/') => "/.*",
            _ if pattern.ends_with("/*") => "",
            _ => "(?:/.*)?",
        };
        let start = if is_from_root { "" } else { "(?:.*/)?" };
        let plain_start = body.split(['[', '\\']).next().unwrap_or_default();
        let literal = plain_start.split(['*', '?']).map(|part| part.trim_matches('/')).max_by_key(|part| part.len());
        Self {
            expression: format!("^{start}{}{end}$", expression_of(body, host)),
            literal: literal.unwrap_or_default().to_owned(),
            compiled: OnceLock::new(),
            owners,
            is_exclusion: excluded.is_some(),
        }
    }

    /// A malformed pattern matches nothing, as both hosts skip its line.
    fn matches(&self, path: &str) -> bool {
        path.contains(&self.literal)
            && self
                .compiled
                .get_or_init(|| Regex::new(&self.expression).ok())
                .as_ref()
                .is_some_and(|it| it.is_match(path))
    }
}

fn expression_of(glob: &str, host: Host) -> String {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\*\*/|\*\*$|\[[^\]]+\]|\\.|.").expect("valid"));
    let translate = |token: &str| match token {
        "**/" => "(?:.*/)?".to_owned(),
        "**" if host == Host::GitHub => ".*".to_owned(),
        "*" | "**" => "[^/]*".to_owned(),
        "?" => "[^/]".to_owned(),
        class if host == Host::GitLab && class.len() > 2 && class.starts_with('[') => class.replacen("[!", "[^", 1),
        text => regex::escape(text.strip_prefix('\\').unwrap_or(text)),
    };
    TOKEN.find_iter(glob).map(|token| translate(token.as_str())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_owners(host: Host, text: &str, cases: &[(&str, &str)]) {
        let owners = CodeOwners::parse(text, host);
        cases.iter().for_each(|(path, expected)| assert_eq!(owners.of(path).join(" "), *expected, "{path}"));
    }

    #[test]
    fn on_github_the_last_match_wins_and_a_rule_may_name_nobody() {
        let text = "# All\r\n* @all\r\n*.go @go a@example.org # inline\r\n/build/logs/ @logs\r\ndocs/* @docs\r\napps/ @apps\r\n\
                    **/cache @cache\r\n/apps/free\r\nmy\\ dir/ @spaced\r\n/pages/[id].js @page";
        let cases = [
            ("a.c", "@all"),
            ("x/a.go", "@go a@example.org"),
            ("build/logs/deep/a.c", "@logs"),
            ("x/build/logs/a.c", "@all"),
            ("docs/a.c", "@docs"),
            ("docs/deep/a.c", "@all"),
            ("x/docs/a.c", "@all"),
            ("x/apps/y/a.c", "@apps"),
            ("cache/a.c", "@cache"),
            ("apps/free/a.c", ""),
            ("my dir/a.c", "@spaced"),
            ("pages/[id].js", "@page"),
        ];
        assert_owners(Host::GitHub, text, &cases);
    }

    #[test]
    fn on_gitlab_each_section_has_its_say() {
        let text = "* @all\n[Core][2] @core\nsrc/core/\n!*_gen.c\n*.[ch]pp @cpp\n^[Docs] @docs\n/docs/\n[CORE]\n/src/core/io.c @io";
        let cases = [
            ("x/src/core/a.c", "@all @core"),
            ("src/core/a_gen.c", "@all"),
            ("src/core/io.c", "@all @io"),
            ("docs/a.hpp", "@all @cpp @docs"),
        ];
        assert_owners(Host::GitLab, text, &cases);
    }
}
