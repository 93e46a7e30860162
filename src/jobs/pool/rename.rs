//! When two databases know one binary, resolves the places and instructions of the one with worse debug information
//! again, using the facts of the other. An old name is kept if those facts give less detail.

use anyhow::Result;
use itertools::Itertools;

use crate::binary::Binary;
use crate::binary::sources::SourceFinder;
use crate::model::facts::{EpmScope, Facts, Function, Instruction, Place};
use crate::model::{Address, DescribedFrame, Description, ModuleRef, Position};
use crate::symbolize::{self, Request, Update, WantedPosition};

#[derive(Default)]
pub struct Renaming(Vec<(Target, Position, Description)>);

enum Target {
    Place(usize),
    Instruction(usize),
}

impl Renaming {
    /// Queues a place to be resolved again. `own` are the facts that it comes from.
    pub fn add_place(&mut self, index: usize, place: &Place, own: &Facts, united: &Facts) {
        let mut description = own.describe(place);
        // Pass on the symbol's extent: only the kernel symbols that a run used are stored, so the other database may
        // lack it.
        let loose = own.symbols.iter().rev().take_while(|symbol| symbol.is_loose && own.blocks.is_empty());
        let mut covering = loose.filter(|symbol| place.address.is_some_and(|address| symbol.covers(address)));
        description.symbol = covering.next().and_then(|symbol| symbol.extent);
        let address = place.address.or_else(|| united.segments.address(place.offset?));
        if let Some(frames) = address.filter(|_| place.line().is_none()).and_then(|at| decoded_frames(united, at)) {
            description.frames = frames;
        }
        self.0.push((Target::Place(index), place.position.clone(), description));
    }

    pub fn add_instruction(&mut self, index: usize, instruction: &Instruction, function: &Function) {
        let position = Position::Address(instruction.decoded.address);
        self.0.push((Target::Instruction(index), position, Description::of_symbol(&function.name)));
    }

    /// Resolves the queued items against `facts`, which must have no places. Returns the facts with the updated
    /// `places`.
    pub fn apply(self, facts: Facts, mut places: Vec<Place>, reference: &ModuleRef) -> Result<Facts> {
        let wants =
            self.0.iter().map(|(_, position, description)| WantedPosition { position, description: Some(description) });
        let request = Request {
            reference,
            binary: &Binary::default(),
            wants: wants.collect(),
            sampled: Vec::new(),
            event_weights: &[],
            scope: EpmScope::None,
            sources: &SourceFinder::disabled(),
        };
        let Update { mut facts, places: found, .. } = symbolize::resolve(facts, &request)?;
        for ((target, ..), found) in self.0.iter().zip(found) {
            let found = &facts.places[found.index()];
            match *target {
                Target::Place(index) => places[index] = found.clone(),
                Target::Instruction(index) => facts.instructions[index].function = found.function(),
            }
        }
        Ok(Facts { places, ..facts })
    }
}

/// The frames at an address, rebuilt from the stored instruction there. Only the innermost gets a line, as an
/// instruction does not store the lines of its inlined calls.
fn decoded_frames(facts: &Facts, address: Address) -> Option<Vec<DescribedFrame>> {
    let before = facts.instructions.partition_point(|instruction| instruction.decoded.address <= address);
    let instruction = facts.instructions[..before].last()?;
    let line =
        instruction.line.filter(|_| address < instruction.decoded.address.plus(instruction.decoded.size.into()))?;
    let inlined = instruction.inlined.into_iter().flat_map(|chain| facts.inline_chains[chain.index()].0.lines());
    let names = inlined.chain([facts.functions[instruction.function.index()].name.as_str()]);
    let mut frames = names.map(|name| DescribedFrame { name: name.to_owned(), ..Default::default() }).collect_vec();
    frames[0].file = Some(facts.files[line.file.index()].path.clone());
    (frames[0].line, frames[0].column) = (Some(line.number), line.column);
    Some(frames)
}
