//! Walks a thread's Python frames.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::super::memory::Memory;
use super::layout::{self, Entries, Layout, Top};
use crate::prefetch;

pub const MAX_FRAMES: usize = 512;
/// How much of a table of lines goes into a code object's identity.
const LINE_BYTES_HASHED: usize = 256;

#[derive(Clone, Copy)]
pub struct Frame {
    address: usize,
    pub code: usize,
    /// As the frame has it.
    pub instruction: usize,
    /// Stands for the code and the place in it. Other code may be made where this was freed.
    pub identity: u64,
}

#[derive(Clone, Copy)]
pub enum Step {
    Frame(Frame),
    /// A frame of the interpreter's own, which lies at this address on the native stack.
    Entry(usize),
}

/// Where the frames of a thread's last walk lay. The next walk is mostly the same, and waits for each
/// frame in turn unless all are fetched ahead, since a launch's own work has pushed them out of the cache.
#[derive(Default)]
pub struct Trail(Vec<usize>);

impl Trail {
    #[inline]
    pub fn fetch_ahead(&mut self, layout: &Layout) {
        for frame in self.0.drain(..) {
            prefetch::to_read(frame + layout.frame.previous);
            prefetch::to_read(frame + layout.frame.owner);
        }
    }

    #[inline]
    pub fn add(&mut self, step: Step) {
        let (Step::Frame(Frame { address, .. }) | Step::Entry(address)) = step;
        self.0.push(address);
    }
}

#[inline]
pub fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Layout {
    #[inline]
    pub fn innermost(&self, thread: usize, memory: &mut impl Memory) -> Option<usize> {
        match self.top {
            Top::Frame(offset) => memory.pointer(thread + offset),
            Top::InCFrame(offset) => {
                let cframe = memory.pointer(thread + layout::FIRST_CFRAME)?;
                memory.pointer(cframe.wrapping_add(offset))
            }
        }
    }

    /// Visits the frames from `frame` outwards, up to the limit. `None` if one could not be read.
    #[inline]
    pub fn walk(&self, mut frame: usize, memory: &mut impl Memory, mut visit: impl FnMut(Step)) -> Option<()> {
        let has_own_frames = matches!(self.frame.entries, Entries::OwnFrames);
        let mut count = 0;
        // Between two of the program's frames there is at most one of the interpreter's.
        for _ in 0..2 * MAX_FRAMES + 2 {
            if frame == 0 || count == MAX_FRAMES {
                break;
            }
            let field = |offset: usize| frame.wrapping_add(offset);
            if has_own_frames && memory.read::<u8>(field(self.frame.owner))? >= layout::OWNED_BY_INTERPRETER {
                visit(Step::Entry(frame));
            } else {
                // Since 3.14 the low bits of a reference are flags.
                let code = memory.read::<usize>(field(self.frame.code))? & !3;
                let instruction = match self.minor {
                    10 => memory.read::<i32>(field(self.frame.instruction))? as usize,
                    _ => memory.read(field(self.frame.instruction))?,
                };
                let identity = mix(mix(self.code_identity(code, memory)?, code as u64), instruction as u64);
                visit(Step::Frame(Frame { address: frame, code, instruction, identity }));
                count += 1;
            }
            frame = memory.read(field(self.frame.previous))?;
        }
        Some(())
    }

    #[inline]
    fn code_identity(&self, code: usize, memory: &mut impl Memory) -> Option<u64> {
        let version = self.code.version.map_or(Some(0), |offset| memory.read::<u32>(code.wrapping_add(offset)))?;
        // Versions are 0 once they have run out.
        if version != 0 { Some(version.into()) } else { self.code_content(code, memory) }
    }

    fn code_content(&self, code: usize, memory: &mut impl Memory) -> Option<u64> {
        let hash_of = |bytes: &[u8]| FixedState::default().hash_one(bytes);
        let mut hash = memory.read::<u32>(code.wrapping_add(self.code.first_line))?.into();
        for field in [self.code.file, self.code.name] {
            let text = memory.pointer(code.wrapping_add(field))?;
            let (start, length, width) = self.characters(text, memory)?;
            hash = mix(hash, memory.with_bytes(start, length * width, hash_of)?);
        }
        let (start, length) = self.line_table(code, memory)?;
        Some(mix(mix(hash, length as u64), memory.with_bytes(start, length.min(LINE_BYTES_HASHED), hash_of)?))
    }

    /// The frames that a traceback shows, each with the place on the native stack of the call to the
    /// interpreter that runs it, or `usize::MAX` if that is unknown.
    pub fn placed_frames(&self, thread: usize, memory: &mut impl Memory) -> Option<Vec<(Frame, usize)>> {
        let (mut steps, mut placed, mut unplaced) = (Vec::new(), Vec::new(), 0);
        self.walk(self.innermost(thread, memory).unwrap_or(0), memory, |step| steps.push(step))?;
        let mut cframe = match self.frame.entries {
            Entries::CFrames { first, .. } => memory.pointer(thread + first),
            Entries::OwnFrames => None,
        };
        for step in steps {
            let entry = match (step, &self.frame.entries) {
                (Step::Entry(address), _) => Some(address),
                (Step::Frame(frame), entries) => {
                    placed.extend(self.has_begun(&frame, memory)?.then_some((frame, usize::MAX)));
                    match *entries {
                        Entries::CFrames { previous, flag, .. }
                            if flag.is_none_or(|flag| memory.read(frame.address + flag) == Some(1u8)) =>
                        {
                            let outer = cframe.and_then(|cframe| memory.pointer(cframe.wrapping_add(previous)));
                            std::mem::replace(&mut cframe, outer)
                        }
                        _ => None,
                    }
                }
            };
            if let Some(entry) = entry {
                placed[unplaced..].iter_mut().for_each(|(_, place)| *place = entry);
                unplaced = placed.len();
            }
        }
        Some(placed)
    }

    /// The interpreter also pushes frames that only clean up after a call, and never begin.
    fn has_begun(&self, frame: &Frame, memory: &mut impl Memory) -> Option<bool> {
        if self.minor == 10 || memory.read(frame.address + self.frame.owner) == Some(layout::OWNED_BY_GENERATOR) {
            return Some(true);
        }
        let first: i32 = memory.read(frame.code.wrapping_add(self.code.first_traceable))?;
        Some(self.instruction_index(frame) >= first as isize)
    }

    /// In units of two bytes.
    pub fn instruction_index(&self, frame: &Frame) -> isize {
        match self.minor {
            10 => frame.instruction as isize,
            _ => frame.instruction.wrapping_sub(frame.code.wrapping_add(self.code.instructions)) as isize / 2,
        }
    }
}
