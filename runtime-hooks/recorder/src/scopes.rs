//! Each thread's stack of open ranges, and how it combines with the trace context.

use std::cell::RefCell;

use crate::entry::entry;
use crate::vocabulary::*;
use crate::{close_range, open_range, scope, set_scope};

/// Deeper ranges are not recorded, so that a program that never pops costs no memory.
const MAX_DEPTH: usize = 256;

#[derive(Default)]
struct Stack {
    /// The ranges belong to the process that had this many forks behind it.
    forks: u64,
    /// Each open range, and the scope that it was opened in.
    open: Vec<(RangeId, Scope)>,
    too_deep: usize,
}

thread_local! {
    static STACK: RefCell<Stack> = RefCell::default();
}

/// Does nothing while the thread is ending.
fn with_stack(work: impl FnOnce(&mut Stack)) {
    let _ = STACK.try_with(|stack| {
        let (Ok(mut stack), forks) = (stack.try_borrow_mut(), (entry().forks)()) else { return };
        if stack.forks != forks {
            *stack = Stack { forks, ..Stack::default() };
        }
        work(&mut stack);
    });
}

/// Opens a range on the calling thread, and puts its later work inside.
pub fn push_range(name: TextId) {
    with_stack(|stack| {
        if stack.open.len() == MAX_DEPTH {
            stack.too_deep += 1;
            return;
        }
        let outer = scope();
        let range = open_range(name, outer);
        stack.open.push((range, outer));
        set_scope(outer.with_range(range));
    });
}

/// Closes the calling thread's innermost range, if it has one.
pub fn pop_range() {
    with_stack(|stack| {
        if stack.too_deep > 0 {
            stack.too_deep -= 1;
        } else if let Some((range, outer)) = stack.open.pop() {
            close_range(range);
            let mut current = scope();
            (current.range, current.root_range) = (outer.range, outer.root_range);
            set_scope(stack.within(current, current.context));
        }
    });
}

/// Sets the calling thread's trace context; all zeros for none.
pub fn set_context(context: TraceContext) {
    with_stack(|stack| set_scope(stack.within(scope(), context)));
}

impl Stack {
    /// The innermost range is the parent only while the context is the one that it was opened in.
    fn within(&self, scope: Scope, context: TraceContext) -> Scope {
        let mut scope = scope.with_context(context);
        scope.range_is_parent = self.open.last().is_some_and(|(_, outer)| outer.context == context).into();
        scope
    }
}
