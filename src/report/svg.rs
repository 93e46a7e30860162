//! The flame graph as an SVG file, drawn by inferno.

use anyhow::{Result, ensure};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use itertools::Itertools;

use super::flame::{FlameBox, MAX_DEPTH, Order, Side, Tree};
use super::scope::Scope;
use super::stacks::{self, Frames};
use super::text::{names, units};
use crate::model::{Metric, UNKNOWN, printable};
use crate::snapshot::Kind;

const MAX_BOXES: usize = 50_000;
const MAX_LABEL: usize = 1000;
/// inferno takes what is searched for as a pattern, which `operator<<(int` is not. Ours finds the text itself too.
const THEIR_SEARCH: &str = "var re = new RegExp(term);";
const OUR_SEARCH: &str = r#"var re = new RegExp(term.replace(/[^\w\s]/g, "\\$&"));
    try { re = new RegExp(re.source + "|" + new RegExp(term).source); } catch (notAPattern) {}"#;

pub struct Settings {
    pub order: Order,
    pub hanging: bool,
    pub with_inlined: bool,
    pub min_percent: f64,
    pub title: Option<String>,
    pub filters: Option<String>,
}

pub struct Picture {
    pub svg: Vec<u8>,
    pub warnings: Vec<String>,
}

/// Gives the warnings about runs that have no call stacks, and fails for a kind of run that cannot have any.
pub fn check_stacks(head: &Scope<'_>, base: Option<&Scope<'_>>) -> Result<Vec<String>> {
    let lack = |scope: &Scope<'_>| {
        let why = scope.lack_of_stacks(scope.leading_measure())?;
        Some(if scope.kind == Kind::Samples { Ok(why) } else { Err(anyhow::anyhow!(why)) })
    };
    std::iter::once(head).chain(base).filter_map(lack).collect()
}

pub fn draw(head: &Scope<'_>, base: Option<&Scope<'_>>, settings: &Settings) -> Result<Picture> {
    let (mut frames, mut tree) = (Frames::default(), Tree::new(settings.order, settings.with_inlined));
    tree.add(Side::Head, &stacks::read(head, head.leading_measure(), &mut frames)?, &frames);
    if let Some(base) = base {
        tree.add(Side::Base, &stacks::read_base(base, head, &mut frames)?, &frames);
    }
    let boxes = tree.boxes(&frames, settings.min_percent, MAX_BOXES);
    ensure!(!boxes.is_empty(), "{} has no stack of positive weight that is wide enough to draw", head.title());
    let lines = folded_lines(&boxes, &frames, tree.total(Side::Head), head, base);
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options(head, base, settings), lines.iter().rev().map(String::as_str), &mut svg)?;
    let svg = String::from_utf8(svg)?.replacen(THEIR_SEARCH, OUR_SEARCH, 1).into_bytes();
    Ok(Picture { svg, warnings: warnings(&tree, head) })
}

pub fn warnings(tree: &Tree, head: &Scope<'_>) -> Vec<String> {
    let negative = units::amount(head.mean(tree.negative), &head.leading_measure().unit);
    let negative = (tree.negative < 0).then(|| format!("stacks of negative weight ({negative}) cannot be drawn"));
    let cut = tree.is_cut.then(|| format!("frames deeper than {MAX_DEPTH} are not drawn"));
    negative.into_iter().chain(cut).collect()
}

fn options<'a>(head: &Scope<'_>, base: Option<&Scope<'_>>, settings: &Settings) -> Options<'a> {
    let title = match base {
        Some(base) => format!("{} against {}", head.title(), base.title()),
        None => head.title(),
    };
    let is_memory = Metric::new(&head.leading_measure().name, &head.leading_measure().unit).amount_words().is_some();
    let legend =
        base.map(|_| if is_memory { "red is more, blue is less" } else { "red is slower, blue is faster" }.to_owned());
    let subtitle = [Some(units::summary(head, head.leading_measure())), settings.filters.clone(), legend];
    let mut options = Options::default();
    options.title = xml_safe(settings.title.as_ref().unwrap_or(&title));
    options.subtitle = Some(xml_safe(&subtitle.into_iter().flatten().join("; ")));
    options.count_name = xml_safe(&head.leading_measure().unit).replace(['(', ')'], "");
    options.direction = if settings.hanging { Direction::Inverted } else { Direction::Straight };
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.deterministic = true;
    options.min_width = 0.0;
    // inferno sorts lines as text, which splits `f` in two around `f2`. A chart keeps the order given, reversed.
    options.flame_chart = true;
    options.factor = 1.0 / head.runs.len() as f64;
    options
}

/// A line for each box, with the weight that none of its drawn callees has.
fn folded_lines(
    boxes: &[FlameBox],
    frames: &Frames,
    total: i64,
    head: &Scope<'_>,
    base: Option<&Scope<'_>>,
) -> Vec<String> {
    let mut own = boxes.iter().map(|drawn| (drawn.head, drawn.base)).collect_vec();
    let mut callers: Vec<usize> = Vec::new();
    let mut undrawn = total;
    for (index, drawn) in boxes.iter().enumerate() {
        callers.truncate(drawn.depth);
        match callers.last() {
            Some(&caller) => own[caller] = (own[caller].0 - drawn.head, own[caller].1 - drawn.base),
            None => undrawn = undrawn.saturating_sub(drawn.head),
        }
        callers.push(index);
    }
    let line = |path: &str, (head_weight, base_weight): (i64, i64)| {
        let weight = head_weight.max(0);
        match base {
            // inferno divides the weights by the number of repeats, but takes their difference as it is.
            Some(base) => {
                let change = head.mean(weight) - base.mean(base_weight.max(0));
                format!("{path} {:.0} {weight}", (weight as f64 - change).max(0.0))
            }
            None => format!("{path} {weight}"),
        }
    };
    let mut path: Vec<String> = Vec::new();
    let mut lines = Vec::new();
    for (drawn, own) in boxes.iter().zip(own) {
        path.truncate(drawn.depth);
        path.push(label(frames, drawn));
        lines.push(line(&path.join(";"), own));
    }
    lines.extend((undrawn > 0).then(|| format!("[narrower] {undrawn}")));
    lines
}

fn label(frames: &Frames, drawn: &FlameBox) -> String {
    let symbol = &frames.get(drawn.frame).symbol;
    match symbol.function.as_str() {
        UNKNOWN if symbol.module != UNKNOWN => folded_safe(&format!("{UNKNOWN} in {}", symbol.module)),
        function => folded_safe(function),
    }
}

/// A name that the folded syntax takes as one frame. What it would misread becomes a look-alike.
fn folded_safe(name: &str) -> String {
    const LIKE_A_SEMICOLON: &str = "\u{37e}";
    const LIKE_A_SPACE: &str = "\u{a0}";
    let name = xml_safe(&names::clip(name.trim(), MAX_LABEL)).replace(';', LIKE_A_SEMICOLON);
    let ends_in_number =
        name.rsplit_once(' ').is_some_and(|(_, last)| last.chars().all(|c| c.is_ascii_digit() || c == '.'));
    match name.as_str() {
        "" => UNKNOWN.to_owned(),
        "#" => "#\u{200b}".to_owned(),
        _ if ends_in_number || name.starts_with("# ") => name.replace(' ', LIKE_A_SPACE),
        _ => name,
    }
}

/// XML has no way to write control characters, or these two.
fn xml_safe(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
