//! NVTX ranges. Pushed ones nest on their thread and name its launches; started ones stand alone.

use std::cell::Cell;

use launchtrace_recorder::{self as recorder, RangeId, TextId};

use super::names;

thread_local! {
    /// Keeps an unmatched pop away from the ranges that were opened by other means.
    static DEPTH: Cell<i32> = const { Cell::new(0) };
}

fn name(text: Option<&str>) -> TextId {
    text.map_or(TextId::NONE, names::intern)
}

/// Gives the range's depth, counted from 0.
pub fn push(text: Option<&str>) -> i32 {
    recorder::push_range(name(text));
    DEPTH.replace(DEPTH.get().saturating_add(1))
}

/// Gives the depth of the range that ended, or a negative number if none was open.
pub fn pop() -> i32 {
    let depth = DEPTH.get() - 1;
    if depth >= 0 {
        DEPTH.set(depth);
        recorder::pop_range();
    }
    depth
}

pub fn start(text: Option<&str>) -> u64 {
    recorder::open_range(name(text), recorder::scope()).0
}

pub fn end(range: u64) {
    if range != 0 {
        recorder::close_range(RangeId(range));
    }
}
