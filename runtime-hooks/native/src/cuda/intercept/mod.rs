//! The mechanism without CUPTI, whose mere presence slows a graph's replay.
//!
//! The program calls the hook's [`entry_points`] in place of the driver's, and [`calls`] passes them
//! to the translation. A replay is timed by a pair of the hook's own [`events`], and waits in its
//! stream's [`backlog`] until the [`sweeper`] has read them. Other work is not timed, since a pair costs
//! more than a launch does. The marks of progress end it.

mod backlog;
mod calls;
mod entry_points;
mod events;
mod sweeper;

pub use entry_points::{install, is_installed};
