//! Follows how far each stream has come, to tell which work faulted or never ends.
//!
//! After a fault neither the driver nor CUPTI says what had ended. So the hook puts *marks* between
//! a stream's work, each of which has the device write a count to one of the hook's [`cells`]. The
//! work before a mark that was reached is complete, and the work behind one that was not has not begun.
//!
//! A [`track`] is what is known of one stream, and the [`tracker`] reads them all. [`pace`] decides how
//! many marks to pay for. [`graph_marks`] puts them between a graph's nodes.

mod cells;
mod graph_marks;
mod pace;
mod track;
mod tracker;

pub use graph_marks::{GraphMarks, NodeMarks, Scaffold};
pub use pace::pace;
pub use track::{NodeRows, Position, Queued, Sort, Ticket, Track};
pub use tracker::{Proof, Tracker, is_fault, tracker};
