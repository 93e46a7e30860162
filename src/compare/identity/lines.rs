//! Which source line of one build is which of another.

use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use super::functions::Matching;
use crate::compare::Side;
use crate::compare::pairing::{Partners, line_partners};
use crate::model::Map;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FileLine {
    pub file: String,
    /// From 1.
    pub line: usize,
}

pub enum Partner {
    /// `edit` has the base's and the head's text, where they differ.
    Found {
        place: FileLine,
        edit: Option<[String; 2]>,
    },
    /// Source is missing, so this is as far from the start of the function.
    Guessed(FileLine),
    None,
}

/// The first line of a function that both builds have, and the other side's.
struct Anchor {
    line: usize,
    opposite: FileLine,
}

pub struct LineMatching<'a> {
    functions: Rc<Matching<'a>>,
    /// For each side and file, in order.
    anchors: [Map<String, Vec<Anchor>>; 2],
    similar_files: [Map<String, Option<String>>; 2],
    /// By the two files. `None` if a text is missing.
    partners: Map<[String; 2], Option<Partners>>,
}

impl<'a> LineMatching<'a> {
    pub fn new(functions: Rc<Matching<'a>>) -> Self {
        let mut anchors: [Map<String, Vec<Anchor>>; 2] = Default::default();
        for group in &functions.groups {
            let start = |side: Side| {
                let function = functions.function(side, group.members[side][0]);
                Some(FileLine { file: function.file.clone()?, line: function.line? })
            };
            for side in Side::BOTH {
                if let (Some(own), Some(opposite)) = (start(side), start(side.other())) {
                    anchors[side].entry(own.file).or_default().push(Anchor { line: own.line, opposite });
                }
            }
        }
        for in_file in anchors.iter_mut().flat_map(Map::values_mut) {
            in_file.sort_by_key(|anchor| anchor.line);
            in_file.dedup_by_key(|anchor| anchor.line);
        }
        Self { functions, anchors, similar_files: Default::default(), partners: Map::default() }
    }

    /// The other side's line for one of `side`.
    pub fn partner(&mut self, side: Side, place: &FileLine) -> Result<Partner> {
        let Some(file) = self.opposite_file(side, place)? else { return Ok(Partner::Guessed(place.clone())) };
        let files = side.pair(place.file.clone(), file.clone());
        if !self.partners.contains_key(&files) {
            let partners = self.diff(&files)?;
            self.partners.insert(files.clone(), partners);
        }
        let Some(partners) = &self.partners[&files] else {
            let shifted = self.anchor(side, place).map(|anchor| anchor.opposite.line + (place.line - anchor.line));
            return Ok(Partner::Guessed(FileLine { file, line: shifted.unwrap_or(place.line) }));
        };
        let Some(index) = place.line.checked_sub(1).and_then(|index| partners.of(side, index)) else {
            return Ok(Partner::None);
        };
        let lines = side.pair(place.line, index + 1);
        let text = |side: Side| -> Result<String> {
            let text = self.functions.builds[side].text(&files[side])?;
            Ok(text.as_ref().and_then(|text| text.line(lines[side])).unwrap_or_default().to_owned())
        };
        let texts = [text(Side::Base)?, text(Side::Head)?];
        let is_edited = !texts[Side::Base].split_whitespace().eq(texts[Side::Head].split_whitespace());
        Ok(Partner::Found { place: FileLine { file, line: index + 1 }, edit: is_edited.then_some(texts) })
    }

    /// The nearest at or before a place.
    fn anchor(&self, side: Side, place: &FileLine) -> Option<&Anchor> {
        let anchors = self.anchors[side].get(&place.file)?;
        anchors[..anchors.partition_point(|anchor| anchor.line <= place.line)].last()
    }

    /// The file of the same name, unless the line's function went to another.
    fn opposite_file(&mut self, side: Side, place: &FileLine) -> Result<Option<String>> {
        if !self.similar_files[side].contains_key(&place.file) {
            let builds = &self.functions.builds;
            let similar = builds[side.other()].file_like(&place.file)?;
            // Two folders may each have a `core.rs`, so the two files must be each other's best match.
            let back = similar.as_ref().map(|file| builds[side].file_like(file)).transpose()?.flatten();
            let similar = similar.filter(|_| back.is_none_or(|back| back == place.file));
            self.similar_files[side].insert(place.file.clone(), similar);
        }
        let similar = self.similar_files[side][&place.file].clone();
        let Some(anchor) = self.anchor(side, place) else {
            let first = self.anchors[side].get(&place.file).and_then(|anchors| anchors.first());
            return Ok(similar.or(first.map(|anchor| anchor.opposite.file.clone())));
        };
        if similar.as_ref().is_some_and(|file| *file != anchor.opposite.file)
            && let Some(text) = self.functions.builds[side].text(&place.file)?
            && place.line >= anchor.line + text.body(anchor.line).len()
        {
            return Ok(similar);
        }
        Ok(Some(anchor.opposite.file.clone()))
    }

    fn diff(&self, files: &[String; 2]) -> Result<Option<Partners>> {
        let text = |side: Side| self.functions.builds[side].text(&files[side]);
        let (Some(base), Some(head)) = (text(Side::Base)?, text(Side::Head)?) else { return Ok(None) };
        let anchors = self.anchors[Side::Base].get(&files[Side::Base]).into_iter().flatten();
        let anchors = anchors.filter(|anchor| anchor.opposite.file == files[Side::Head]);
        let starts = anchors.map(|anchor| [anchor.line, anchor.opposite.line].map(|line| line.saturating_sub(1)));
        Ok(Some(line_partners([&base.borrowed(), &head.borrowed()], &starts.collect_vec())))
    }
}
