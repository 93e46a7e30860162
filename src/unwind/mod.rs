//! From a thread's registers and a copy of its stack to the addresses of its callers.

mod convention;
mod prologue;
mod table;

use gimli::{CfaRule, EvaluationResult, RegisterRule, UnwindExpression};

use crate::model::{Ending, FileOffset, ReturnAddress, RuntimeAddress};
pub use convention::Convention;
pub use table::FrameTable;
use table::{Row, Rule};

/// Enough for arm64's general registers, by DWARF number.
const REGISTERS: usize = 32;
const EXPRESSION_STEPS: u32 = 256;

type Registers = [Option<u64>; REGISTERS];

pub enum Step {
    Caller,
    /// The frame just unwound was a signal trampoline. No call precedes its address, so the caller must use this one
    /// instead of the address moved back by one.
    LeftTrampoline(RuntimeAddress),
    End(Ending),
}

pub struct Unwinder<'a> {
    convention: &'static Convention,
    registers: Registers,
    pc: u64,
    /// Whether `pc` is where the thread was interrupted, not where a call returns to.
    is_interrupted: bool,
    stack: &'a [u8],
    stack_start: u64,
    /// `None` for a blocked thread that was read from outside.
    first_frame_pointer: Option<u64>,
    /// Where the current frame keeps its return address, once a step has tried to read that.
    return_slot: Option<u64>,
}

impl<'a> Unwinder<'a> {
    /// `register` gives a value by perf's numbering.
    pub fn new(
        convention: &'static Convention,
        register: impl Fn(u32) -> Option<u64>,
        stack: &'a [u8],
    ) -> Option<Self> {
        let mut registers = [None; REGISTERS];
        for (slot, &number) in registers.iter_mut().zip(convention.perf_numbers) {
            *slot = register(number);
        }
        let stack_start = registers[convention.stack_pointer]?;
        Some(Self {
            convention,
            registers,
            pc: register(convention.perf_pc)?,
            is_interrupted: true,
            stack,
            stack_start,
            first_frame_pointer: registers[convention.frame_pointer],
            return_slot: None,
        })
    }

    /// A place inside the instruction that the current frame is executing.
    pub fn address(&self) -> RuntimeAddress {
        if self.is_interrupted { RuntimeAddress(self.pc) } else { ReturnAddress(self.pc).call_site() }
    }

    /// Moves to the caller, given the tables for [`Self::address`] and its place in their file.
    pub fn step(&mut self, table: Option<(&FrameTable, FileOffset)>) -> Step {
        let before = (self.pc, self.registers[self.convention.stack_pointer]);
        self.return_slot = None;
        let rule = table.map(|(table, offset)| (table, table.rule(offset, self.is_interrupted, self.convention)));
        let outcome = match rule.as_ref().map(|(table, rule)| (*table, &**rule)) {
            Some((table, Rule::Row(row))) => self.apply(row, table),
            Some((_, Rule::SignalReturn)) => self.leave_signal_frame(),
            Some((_, Rule::Outermost)) => Err(Ending::Complete),
            Some((_, Rule::Unknown)) | None => self.follow_frame_pointer(),
        };
        let after = (self.pc, self.registers[self.convention.stack_pointer]);
        match outcome {
            Err(ending) => Step::End(ending),
            Ok(()) if self.pc == 0 => Step::End(Ending::Complete),
            // Stop if unwinding made no progress or moved down the stack. Only leaving a signal handler may move down,
            // as it can have a stack of its own.
            Ok(()) if after == before || (after.1 < before.1 && !self.is_interrupted) => {
                Step::End(Ending::NoUnwindInfo)
            }
            Ok(()) if self.is_interrupted => Step::LeftTrampoline(RuntimeAddress(before.0)),
            Ok(()) => Step::Caller,
        }
    }

    /// After a step that ran out of copied stack in a function that keeps a frame pointer: how many frame records a walk
    /// along the frame pointers passes before it reaches that function's. The rest of such a walk continues the stack.
    pub fn frame_records_passed(&self) -> Option<usize> {
        let slot = self.return_slot.filter(|&slot| self.read(slot).is_err())?;
        let own_record = slot.wrapping_sub(self.convention.word);
        let next = |&record: &u64| self.read(record).ok().filter(|&outer| outer > record);
        std::iter::successors(self.first_frame_pointer, next).position(|record| record == own_record)
    }

    fn apply(&mut self, row: &Row, table: &FrameTable) -> Result<(), Ending> {
        let Convention { stack_pointer, frame_pointer, .. } = *self.convention;
        let needs_frame_pointer = matches!(row.frame, CfaRule::RegisterAndOffset { register, .. } if usize::from(register.0) == frame_pointer);
        if needs_frame_pointer && self.first_frame_pointer.is_none() && self.registers[frame_pointer].is_none() {
            let (below, size) = self.registers[stack_pointer].zip(table.frame_size(row)).ok_or(Ending::NoUnwindInfo)?;
            self.registers[frame_pointer] = Some(below.wrapping_add(size));
        }
        let frame = match &row.frame {
            CfaRule::RegisterAndOffset { register, offset } => self.register(*register)?.wrapping_add_signed(*offset),
            CfaRule::Expression(expression) => self.evaluate(row, table, expression, None)?,
        };
        let mut restored = self.registers;
        restored[stack_pointer] = Some(frame);
        let mut return_address = self.register(row.return_register);
        for (register, rule) in &row.registers {
            let value = match rule {
                RegisterRule::Offset(offset) => self.read(frame.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Ok(frame.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => self.register(*other),
                RegisterRule::Expression(at) => self.evaluate(row, table, at, Some(frame)).and_then(|at| self.read(at)),
                RegisterRule::ValExpression(value) => self.evaluate(row, table, value, Some(frame)),
                RegisterRule::Constant(value) => Ok(*value),
                RegisterRule::SameValue => self.register(*register),
                RegisterRule::Undefined | RegisterRule::Architectural => Err(Ending::Complete),
            };
            if *register == row.return_register {
                return_address = value;
                if let RegisterRule::Offset(offset) = rule {
                    self.return_slot = Some(frame.wrapping_add_signed(*offset));
                }
            }
            // In an epilogue, a register that was already popped has its saved copy below the copied stack. Keep its
            // current value.
            let is_popped =
                matches!(rule, RegisterRule::Offset(offset) if frame.wrapping_add_signed(*offset) < self.stack_start);
            if let Some(slot) = restored.get_mut(usize::from(register.0)).filter(|_| !is_popped) {
                *slot = value.ok();
            }
        }
        (self.registers, self.pc, self.is_interrupted) =
            (restored, return_address? & self.convention.address_mask, row.is_signal_frame);
        Ok(())
    }

    /// The kernel saved the interrupted registers at fixed places above the stack pointer.
    fn leave_signal_frame(&mut self) -> Result<(), Ending> {
        let signal = self.convention.signal.as_ref().ok_or(Ending::NoUnwindInfo)?;
        let context = self.registers[self.convention.stack_pointer]
            .ok_or(Ending::NoUnwindInfo)?
            .wrapping_add(signal.context_offset);
        let saved = |word: u64| self.read(context.wrapping_add(8 * word));
        let mut restored = [None; REGISTERS];
        restored.iter_mut().zip(signal.register_words).for_each(|(slot, &word)| *slot = saved(word).ok());
        (self.registers, self.pc, self.is_interrupted) = (restored, saved(signal.pc_word)?, true);
        Ok(())
    }

    /// For code with no tables, such as a JIT's, which usually keeps a frame pointer.
    fn follow_frame_pointer(&mut self) -> Result<(), Ending> {
        let Convention { stack_pointer, frame_pointer, word, address_mask, .. } = *self.convention;
        let frame = self.registers[frame_pointer]
            .filter(|&frame| Some(frame) >= self.registers[stack_pointer] && frame % word == 0);
        let frame = frame.ok_or(Ending::NoUnwindInfo)?;
        self.return_slot = Some(frame.wrapping_add(word));
        let read = |at: u64| self.read(at).map_err(|_| Ending::NoUnwindInfo);
        let (outer, return_address) = (read(frame)?, read(frame.wrapping_add(word))?);
        // A bogus frame pointer often leads to a 0, which must not be mistaken for the end of a complete stack.
        self.pc = Some(return_address & address_mask).filter(|&pc| pc != 0).ok_or(Ending::NoUnwindInfo)?;
        self.registers[frame_pointer] = Some(outer);
        self.registers[stack_pointer] = Some(frame.wrapping_add(2 * word));
        self.is_interrupted = false;
        Ok(())
    }

    fn evaluate(
        &self,
        row: &Row,
        table: &FrameTable,
        expression: &UnwindExpression<usize>,
        frame: Option<u64>,
    ) -> Result<u64, Ending> {
        let broken = |_| Ending::NoUnwindInfo;
        let mut evaluation = table.expression(row, expression).ok_or(Ending::NoUnwindInfo)?.evaluation(row.encoding);
        evaluation.set_max_iterations(EXPRESSION_STEPS);
        frame.into_iter().for_each(|frame| evaluation.set_initial_value(frame));
        let mut state = evaluation.evaluate().map_err(broken)?;
        loop {
            state = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(gimli::Value::Generic(self.read(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(gimli::Value::Generic(self.register(register)?))
                }
                _ => return Err(Ending::NoUnwindInfo),
            }
            .map_err(broken)?;
        }
        match evaluation.as_result() {
            [gimli::Piece { location: gimli::Location::Address { address }, .. }] => Ok(*address),
            _ => Err(Ending::NoUnwindInfo),
        }
    }

    fn register(&self, register: gimli::Register) -> Result<u64, Ending> {
        let number = usize::from(register.0);
        if Some(number) == self.convention.dwarf_pc {
            return Ok(self.pc);
        }
        // A register that is unknown by now was saved beyond the copied bytes.
        self.registers.get(number).ok_or(Ending::NoUnwindInfo)?.ok_or(Ending::StackBytes)
    }

    fn read(&self, address: u64) -> Result<u64, Ending> {
        let at = usize::try_from(address.wrapping_sub(self.stack_start)).ok();
        let bytes =
            at.and_then(|at| self.stack.get(at..)?.get(..self.convention.word as usize)).ok_or(Ending::StackBytes)?;
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        Ok(u64::from_le_bytes(word))
    }
}
