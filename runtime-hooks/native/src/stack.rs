//! Makes one row of work that passes through two hooked APIs, as SYCL's does through OpenCL.
//!
//! The upper hook records the work, and leaves a token on the thread while its call runs. A lower
//! hook records through the functions here. Inside such a call it is handed the upper row to time,
//! and its other records are left out.

use std::cell::Cell;

use launchtrace_recorder::{
    self as recorder, Allocation, AllocationId, Argument, Command, CommandKind, Launch, WorkId,
};

/// What an upper call leaves for a lower hook.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token {
    Launch(WorkId),
    /// A lower launch can take it too, since a fill or a copy may be a kernel.
    Command(WorkId),
    /// A lower hook has taken the row, and will end it.
    Taken,
    /// There is no row to time.
    Nothing,
}

thread_local! {
    static TOKEN: Cell<Option<Token>> = const { Cell::new(None) };
}

pub fn enter(token: Token) {
    TOKEN.set(Some(token));
}

pub fn leave() -> Option<Token> {
    TOKEN.take()
}

pub fn is_inside() -> bool {
    TOKEN.get().is_some()
}

#[inline]
fn claim(is_wanted: impl FnOnce(Token) -> Option<WorkId>) -> Option<WorkId> {
    let work = is_wanted(TOKEN.get()?).inspect(|_| TOKEN.set(Some(Token::Taken)));
    Some(work.unwrap_or(WorkId::NONE))
}

/// The row that stands for a lower launch: none if it is left out, and `None` outside an upper call.
#[inline]
pub fn claim_launch() -> Option<WorkId> {
    claim(|token| if let Token::Launch(work) | Token::Command(work) = token { Some(work) } else { None })
}

pub fn claim_command(kind: CommandKind) -> Option<WorkId> {
    claim(
        |token| if let (Token::Command(work), false) = (token, kind == CommandKind::Wait) { Some(work) } else { None },
    )
}

#[inline]
pub fn launch<'a>(launch: &Launch<'_>, arguments: impl Iterator<Item = Argument<'a>> + Clone) -> WorkId {
    claim_launch().unwrap_or_else(|| recorder::launch(launch, arguments))
}

pub fn command(command: &Command<'_>) -> WorkId {
    claim_command(command.kind).unwrap_or_else(|| recorder::command(command))
}

pub fn allocate(allocation: &Allocation<'_>) -> AllocationId {
    if is_inside() { AllocationId::NONE } else { recorder::allocate(allocation) }
}
