//! Which closure of one build is which of another. Their numbers shift when one is added, so their bodies decide.

use anyhow::Result;
use itertools::Itertools;

use super::build::Function;
use super::functions::{MOST_COMPARISONS, Matching};
use crate::compare::Side;
use crate::model::{Map, runtime};

/// How alike two bodies must be to be one closure. Those that match none are left to their names.
const LIKE_ENOUGH: f64 = 0.5;
/// Only this much of a body is compared, as a closure may hold a whole module.
const COMPARED_BYTES: usize = 2000;

/// What is known of a closure.
struct Traits<'m> {
    index: usize,
    function: &'m Function,
    body: Option<String>,
}

impl Matching<'_> {
    pub(super) fn match_closures(&mut self) -> Result<()> {
        let family = |function: &Function| match runtime::is_anonymous(&function.name) {
            true => Some((function.name.clone(), function.file_name().map(str::to_owned))),
            false => Some((runtime::closure_family(&function.name)?, None)),
        };
        let mut sampled_lines = [None, None];
        for members in self.unmatched_by(family) {
            let names = Side::BOTH.map(|side| &self.function(side, members[side][0]).name);
            let pairs = members[Side::Base].len().saturating_mul(members[Side::Head].len());
            if pairs == 1 && names[Side::Base] == names[Side::Head] {
                self.join(members, false);
            } else if pairs <= MOST_COMPARISONS {
                let [base, head] = Side::BOTH.map(|side| self.traits(side, &members[side], &mut sampled_lines[side]));
                let (base, head) = (base?, head?);
                let scored = base.iter().cartesian_product(&head);
                let scored =
                    scored.filter_map(|(old, new)| Some((likeness(old, new)?, old.index, new.index))).collect();
                self.join_best(scored, false);
            }
        }
        Ok(())
    }

    fn traits(
        &self,
        side: Side,
        members: &[usize],
        sampled_lines: &mut Option<Map<String, Vec<String>>>,
    ) -> Result<Vec<Traits<'_>>> {
        let build = &self.builds[side];
        let mut traits = Vec::new();
        for &index in members {
            let (label, function) = build.functions.get_index(index).expect("the index is a function's");
            let mut body = build.body(function)?;
            if function.file.is_some() && function.line.is_none() {
                let lines = sampled_lines.take().map_or_else(|| build.sampled_lines(), Ok)?;
                body = sampled_lines.insert(lines).get(label).cloned();
            }
            let body = body
                .map(|lines| lines.concat())
                .map(|text| text[..text.floor_char_boundary(COMPARED_BYTES)].to_owned());
            traits.push(Traits { index, function, body });
        }
        Ok(traits)
    }
}

/// Equal code counts most, then the source, and without source the size or the line. The name breaks ties.
fn likeness(old: &Traits<'_>, new: &Traits<'_>) -> Option<f64> {
    let (one, other) = (old.function, new.function);
    let has_same_code = one.hash().is_some() && one.hash() == other.hash();
    let by_source = old.body.as_ref().zip(new.body.as_ref()).map(|(old, new)| strsim::sorensen_dice(old, new));
    // The sizes of generated code depend on its tier.
    let sizes = one.hash().and(one.size()).zip(other.size());
    let by_size = || sizes.map(|(old, new)| 0.75 * old.min(new) as f64 / old.max(new).max(1) as f64);
    let by_line = || (one.line.is_some() && one.line == other.line).then_some(LIKE_ENOUGH);
    let score = by_source.or_else(by_size).or_else(by_line).unwrap_or(0.0) + f64::from(u8::from(has_same_code));
    (score >= LIKE_ENOUGH).then_some(score + 0.01 * f64::from(u8::from(one.name == other.name)))
}
